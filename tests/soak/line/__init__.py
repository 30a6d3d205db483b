"""What earmarks, making room and maintenance add to the runs in on-demand mode."""
