"""gpu-binder: holds GPUs for claims, and starts their consumers on them."""
