"""Which nodes are under maintenance now. A Node's annotation stays after its time, so the Node alone cannot tell."""

from datetime import datetime

from gpuhold.api.maintenance import Maintenance
from gpuhold.api.nodes import Node


class Maintenances:
    def __init__(self) -> None:
        # Both are by node.
        self.current: dict[str, Maintenance] = {}
        self.ended: dict[str, datetime] = {}

    def update_node(self, name: str, node: Node | None, now: datetime) -> None:
        was_current = self.current.pop(name, None) is not None
        planned = node.maintenance if node else None
        if node is None:
            self.ended.pop(name, None)
        elif planned and not planned.is_over(now):
            self.current[name] = planned
        elif was_current:
            self.ended[name] = now
        elif planned and planned.until:
            # It ended before this binder started.
            self.ended.setdefault(name, planned.until)

    def overdue(self, now: datetime) -> list[str]:
        """The nodes that still count as under maintenance, although their time has passed."""
        return [name for name, each in self.current.items() if each.is_over(now)]
