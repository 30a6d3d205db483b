"""gpu-node-agent: keeps one host's GPUNode current."""
