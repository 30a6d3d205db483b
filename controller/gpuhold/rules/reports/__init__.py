"""Objects that only mirror what the steps did. They are written in slots of their own, and `by_kind` lists them."""
