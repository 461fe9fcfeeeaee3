"""Numba functions over plain arrays, and the executor that maps them over row blocks."""
