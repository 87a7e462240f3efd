"""How much each feature adds to a prediction, for the methods and pages that share it."""
