"""What a study learns from its rounds, and what it passes over."""
