"""Pipelines whose preparation works column by column: prepare each distinct value only once."""
