"""The default model's lists."""
