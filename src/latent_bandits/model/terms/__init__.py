"""The terms that a reward model is the sum of."""
