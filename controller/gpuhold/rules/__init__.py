"""Every decision, as pure code: no I/O, and time is an argument."""
