"""From data to a `Model`, and from a model to predictions."""
