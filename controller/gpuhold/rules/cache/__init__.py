"""What is known about the cluster. `Cache` takes in watch events; the rules read it through a `View`."""
