"""A claim's life, one file a step. `pipeline` lists the steps, and `shared` has what they have in common."""
