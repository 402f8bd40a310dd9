"""Randomised experiments in blocks: how long they must run, their schedule, and their analysis."""
