"""Tree models of every library as one ensemble type, and the kernels that walk it."""
