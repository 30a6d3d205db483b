"""The checks of `kubectl gpu doctor`."""
