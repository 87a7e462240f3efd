"""One module per method: its formula, its result and its summary."""
