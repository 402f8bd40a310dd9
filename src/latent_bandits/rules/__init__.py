"""What a schedule must keep. No other package knows one kind of rule from another."""
