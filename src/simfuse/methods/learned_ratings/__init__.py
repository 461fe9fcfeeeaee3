"""The default model's predicted ratings."""
