"""Short rules for the regions where a model is weak, or where one model beats another.

A search always finds something. So one part of the rows proposes rules, and only the rest tests
and measures them, with a correction for how many were proposed.
"""
