"""Compiled walks over an ensemble: arrays in, arrays out. Importing one loads Numba."""
