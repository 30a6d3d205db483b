"""What spot pods add to the runs in on-demand mode."""
