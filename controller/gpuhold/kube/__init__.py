"""A small Kubernetes client: requests, list-and-watch and a Lease. It knows nothing of GPUs."""
