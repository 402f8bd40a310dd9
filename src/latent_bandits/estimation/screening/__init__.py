"""What a fit must not take for ordinary rounds: mistakes, closures and changes."""
