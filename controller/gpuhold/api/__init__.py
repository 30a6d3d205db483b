"""Typed views of the objects we read, and every name in the API."""
