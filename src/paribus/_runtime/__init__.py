"""How work is run: parallel blocks, Dask, compiling, SIMD, and other libraries' private names."""
