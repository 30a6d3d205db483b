"""What a step is given, what it returns, and the parts of a plan that several steps build."""
