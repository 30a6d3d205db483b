"""kubectl-gpu, which kubectl finds as `kubectl gpu`."""
