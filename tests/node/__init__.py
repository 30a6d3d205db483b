"""The real-node tier: a real kubelet and containerd in namespaces of their own."""
