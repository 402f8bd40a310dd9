"""Issuing actions: one loop, and the samplers that choose for it."""
