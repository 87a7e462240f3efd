"""The engine for tree ensembles, alone or at the end of a pipeline."""
