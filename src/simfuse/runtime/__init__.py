"""How work runs: threads and clusters, compiled kernels, progress, and the machine's limits."""
