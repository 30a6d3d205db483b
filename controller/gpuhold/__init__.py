"""The gpuhold controller: binder, node agent and kubectl plugin."""
