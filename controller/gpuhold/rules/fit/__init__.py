"""May it be ordered, and where does it fit? Everything here only reads."""
