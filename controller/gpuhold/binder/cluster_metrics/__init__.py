"""Prometheus metrics of the cluster, which the leader counts at each scrape."""
