"""One file a method: its settings, its formula and its calls to kernels."""
