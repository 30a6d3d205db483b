"""Watches that feed one indexed view of the cluster."""
