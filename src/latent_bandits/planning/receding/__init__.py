"""Choosing one round's action for each of many trajectories, from a short look ahead."""
