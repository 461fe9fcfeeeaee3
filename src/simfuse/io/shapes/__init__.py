"""Each shape that a table may have, as columns of events. `long.py` is the usual one."""
