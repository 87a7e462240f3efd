"""One adapter for each library: how its models are called, read and refitted."""
