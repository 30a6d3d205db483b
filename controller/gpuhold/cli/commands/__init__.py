"""One file a command, with its arguments. None imports another."""
