"""Two real replicas on a real control plane, under churn and faults. See docs/safety.md."""
