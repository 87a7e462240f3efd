"""The user's tables: their schema, their values as one float matrix, and grids over them."""
