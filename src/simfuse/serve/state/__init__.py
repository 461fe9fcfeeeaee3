"""The state folder: a log of pending changes, and the generation of the model that they apply to."""
