"""What a study knows, in memory: its settings, its rounds and its units."""
