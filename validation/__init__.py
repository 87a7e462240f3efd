"""Seeded simulations of what the verdicts and intervals promise: `python -m validation`."""
