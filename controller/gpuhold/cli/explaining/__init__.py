"""What `kubectl gpu explain` says."""
