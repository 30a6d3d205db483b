"""`make bench`: the binder on a real API server, beside kube-scheduler with DRA and a bare write loop."""
