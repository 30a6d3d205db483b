"""For each kind, what a change to one of its objects does to the indexes, and what must be looked at again."""
