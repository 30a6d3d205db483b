"""A real Kubernetes control plane with simulated GPU hosts, for the tests and the demo."""
