"""From a table to a model, and what a model says of its own log."""
