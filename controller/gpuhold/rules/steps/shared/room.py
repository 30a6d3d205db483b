"""Waiting for a node with room."""

from collections.abc import Sequence

from msgspec import Struct

from gpuhold.api.claims import Claim
from gpuhold.rules.cache.changes import Changes
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.demand import Demand
from gpuhold.rules.fit.wake_conditions import NodeFits
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine, wait, wake_on
from gpuhold.rules.steps.shared.queue_key import QueueKey


class TaintsChange(Struct, frozen=True):
    """The taints that a message names are no longer what closes the class."""

    class_name: str
    taints: tuple[str, ...]

    @property
    def topics(self) -> tuple[str]:
        return (self.class_name,)

    @property
    def label_needs(self) -> None:
        return None

    def is_met(self, view: View) -> bool:
        return view.closing_taints(self.class_name) != self.taints

    def is_met_by(self, view: View, changes: Changes) -> bool:
        return self.is_met(view)


def wait_for_room(
    context: Context, waiting: Sequence[Claim], together: Sequence[Claim], demand: Demand, key: QueueKey
) -> Plan:
    """The search for `together` has failed with this demand."""
    return combine(
        wait(waiting, context.no_node(together)), wake_on(key, NodeFits(demand)), wake_on_taints(context, together, key)
    )


def wake_on_taints(context: Context, claims: Sequence[Claim], key: QueueKey) -> Plan:
    class_name = claims[0].class_name
    taints = context.view.closing_taints(class_name)
    return wake_on(key, TaintsChange(class_name, taints)) if taints else NOTHING
