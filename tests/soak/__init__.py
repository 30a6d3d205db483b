"""A seeded, stateful property test of the rules, the view and the writer. `make soak` runs a long one."""
