"""Figures, and the panels that they are made of."""
