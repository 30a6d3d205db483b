"""Each piece of work, by its name in --rows."""

from bench import backups, fairness, order_rows, pod_rows, settled_rows

_IN_ORDER = (
    *(order_rows.throughput, order_rows.blocks),
    *(pod_rows.reserved, pod_rows.on_demand, pod_rows.plain, pod_rows.gated),
    *(fairness.claims, fairness.queue, fairness.budgets, fairness.stuck),
    # Those that leave the API server with a large heap come last.
    *(settled_rows.small, settled_rows.timers, pod_rows.pods, settled_rows.large, backups.backup),
)
ROWS = {row.__name__.replace("_", "-"): row for row in _IN_ORDER}
