"""Metrics, and the search for the rows nearest to a given one."""
