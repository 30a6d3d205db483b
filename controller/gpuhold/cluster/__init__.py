"""Watches that feed the rules' cache."""
