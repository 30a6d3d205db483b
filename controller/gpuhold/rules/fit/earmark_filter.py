"""The node filter that keeps earmarked units for whoever waits for them."""

from collections.abc import Iterator

from gpuhold.api.nodes import Node
from gpuhold.rules.cache.earmarks import Purpose
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.demand import Demand
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.output.wording import Obstacle


def keeps_clear_of_earmarks(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    if not trial.view.earmarks.on(node.name):
        return
    for name, units in demand.units_arriving_on(node.name).items():
        free = trial.free(name, node.name) or 0
        if units <= free < units + units_kept_from(trial.view, demand, node.name, name):
            yield Obstacle(
                f"its free units of {name} are earmarked", "wait until the order that is ahead has been served"
            )


def units_kept_from(view: View, demand: Demand, node: str, class_name: str) -> int:
    """Two that have earmarked the same node must not block each other, so the queue decides between them."""
    earmarks = view.earmarks_on(node, class_name)
    own = {each.purpose for each in earmarks if each.owner in demand.earmark_owners}
    if Purpose.LOST in own:
        return 0
    if own or demand.goes_before_orders:
        earmarks = [each for each in earmarks if each.purpose is Purpose.LOST]
    return sum(each.units[node] for each in earmarks)
