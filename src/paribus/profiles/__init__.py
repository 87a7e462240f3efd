"""What the methods that vary one feature at a time share: grids, ICE curves and their tables."""
