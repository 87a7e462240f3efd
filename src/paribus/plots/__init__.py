"""Tidy tables in, charts out. Nothing here knows a model or an engine."""
