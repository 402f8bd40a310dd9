"""A study over many stores or users, which learn together and are each given actions of their own."""
