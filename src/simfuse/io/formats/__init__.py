"""Each kind of source as a grid of cells. What the cells mean is decided a level up."""
