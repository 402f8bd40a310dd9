"""Taking in what the user tells: rewards, earlier logs, and units that join or leave."""
