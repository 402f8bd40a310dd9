"""Showing how a study stands: its status, notices, lift and exports."""
