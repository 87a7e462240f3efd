"""From a model file and a table file to what `Explainer` takes."""
