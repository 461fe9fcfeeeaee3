"""Top-n lists: draw a ranked pool after the filters, apply the rules, and cut."""
