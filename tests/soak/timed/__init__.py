"""What time adds to the runs in on-demand mode: ends, bookings, prices, usage periods and budgets' hours."""
