"""When things run. Nothing here knows a GPU rule."""
