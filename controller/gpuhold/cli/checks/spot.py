"""The doctor's check of what spot pods depend on: their PriorityClass, and on-demand mode."""

from collections.abc import Iterator

from msgspec.json import decode

from gpuhold.api import names
from gpuhold.api.kinds import Kind
from gpuhold.cli.checks.findings import RUN_CATALOG, RUN_INSTALL, Finding, Level, Problem, findings_of
from gpuhold.cli.output import some
from gpuhold.cli.session import Session
from gpuhold.rules.cache.view import View

_PRIORITY_CLASS = Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses")


async def check_spot(session: Session, view: View) -> list[Finding]:
    priorities = {
        found["metadata"]["name"]: found.get("value", 0)
        for found in [decode(raw) async for raw in session.items(_PRIORITY_CLASS)]
    }
    all_is_well = f"the PriorityClass {names.SPOT_PRIORITY_CLASS} is below all others"
    return findings_of("spot", spot_problems(view, priorities), all_is_well)


def spot_problems(view: View, priorities: dict[str, int]) -> Iterator[Problem]:
    """`priorities` has the value of each PriorityClass."""
    name = names.SPOT_PRIORITY_CLASS
    selling = tuple(sorted(key for key, each in view.classes.items() if each.spec.spot))
    level = Level.FAULT if selling else Level.WARNING
    if name not in priorities:
        yield Problem(level, f"the PriorityClass {name} is missing, so spot pods are refused", RUN_INSTALL, (name,))
    elif priorities[name] >= 0:
        message = f"the PriorityClass {name} has the value {priorities[name]}, so other pods do not preempt spot pods"
        yield Problem(level, message, f"run 'kubectl delete priorityclass {name}', then {RUN_INSTALL}", (name,))
    elif low := tuple(sorted(key for key, value in priorities.items() if key != name and value <= priorities[name])):
        message = f"the scheduler preempts no spot pod for the pods of a PriorityClass that is as low: {some(low)}"
        yield Problem(Level.WARNING, message, f"create each anew with a value above {priorities[name]}", low)
    if selling and view.cluster_settings.raw_requests != names.ON_DEMAND:
        fix = (
            f"set binder_raw_resource_names to {names.ON_DEMAND} and {RUN_INSTALL}, "
            f"or remove spot from the class and {RUN_CATALOG}"
        )
        yield Problem(Level.WARNING, f"spot is sold only in on-demand mode, so not by {some(selling)}", fix, selling)
