"""What must hold at every revision of etcd. Each check takes the watcher, and one object before and after a write."""
