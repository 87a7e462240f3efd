"""Exact Shapley values, from the pattern of a leaf's conditions that each row fails.

The distinct features on the way to a leaf are its *slots*. A *pattern* has the bit of each slot
with a condition that the row fails, in as many 64-bit words as that takes.
"""
