"""Two-sided lists: matches that both people want."""
