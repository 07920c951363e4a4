"""From log-weights to the groups and terms of a model."""
