"""Each piece of work, by its name in --rows."""

from bench import backups, fairness, order_rows, pod_rows, settled_rows

# Each group has a new control plane. One that has been worked hard is slower, and a peer's is always new.
_GROUPS = (
    (order_rows.throughput, order_rows.blocks),
    (pod_rows.reserved,),
    (pod_rows.on_demand,),
    (pod_rows.plain, pod_rows.gated, fairness.claims, fairness.queue, fairness.budgets, fairness.stuck),
    # Those that leave the API server with a large heap come last.
    (settled_rows.small, settled_rows.timers, settled_rows.large, pod_rows.pods, backups.backup),
)
GROUPS = [{row.__name__.replace("_", "-"): row for row in group} for group in _GROUPS]
ROWS = [name for group in GROUPS for name in group]
