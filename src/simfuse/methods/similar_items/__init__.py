"""How alike two items are: for `similar`, and for variety within a list."""
