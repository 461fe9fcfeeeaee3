"""Which column is the user, the item, the rating, the time, the event and the order. Start at `choose.py`."""
