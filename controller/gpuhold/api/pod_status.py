"""What a pod's status tells: who refused it, and when it stopped running."""

from collections.abc import Set
from datetime import datetime
from typing import Any

from gpuhold.api.meta import EPOCH, Condition, Wire, find_condition

_ADMISSION_FAILURES = ("UnexpectedAdmissionError", "TopologyAffinityError", "NodeAffinity", "OutOf")


class _Terminated(Wire, frozen=True):
    finished_at: datetime | None = None


class _State(Wire, frozen=True):
    waiting: dict[str, Any] | None = None
    terminated: _Terminated | None = None


class _ContainerStatus(Wire, frozen=True):
    name: str = ""
    state: _State = _State()
    last_state: _State = _State()

    @property
    def never_ran(self) -> bool:
        return self.state.waiting is not None and not self.last_state.terminated

    @property
    def finished_at(self) -> datetime | None:
        """One that waited for a restart ended with its last run. Runtimes give 1970 for a time they do not know."""
        ended = (self.state if self.state.waiting is None else self.last_state).terminated
        return ended.finished_at if ended and ended.finished_at and ended.finished_at > EPOCH else None


class PodStatus(Wire, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    def scheduler_refusal(self) -> str | None:
        """The scheduler's message without its part on preemption, or None if it has not refused the pod."""
        scheduled = find_condition(self.conditions, "PodScheduled")
        if scheduled and scheduled.reason == "Unschedulable":
            return scheduled.message.partition("preemption:")[0].strip().rstrip(".,")
        return None

    def scheduled_at(self) -> datetime | None:
        scheduled = find_condition(self.conditions, "PodScheduled")
        return scheduled.last_transition_time if scheduled and scheduled.status == "True" else None

    def kubelet_refusal(self) -> str:
        refused = self.reason.startswith(_ADMISSION_FAILURES) or self.message.startswith("Pod was rejected")
        return self.reason if self.phase == "Failed" and refused else ""

    def finished_at(self, containers: int, sidecars: Set[str]) -> datetime | None:
        """When the last container ended, init containers and sidecars included. A pod has its GPUs until then."""
        ran = [each for each in self.container_statuses + self.init_container_statuses if not each.never_ran]
        ends = [end for each in ran if (end := each.finished_at)]
        all_listed = len(self.container_statuses) >= containers and sidecars <= {
            each.name for each in self.init_container_statuses
        }
        if ends and all_listed and len(ends) == len(ran):
            return max(ends)
        # After an eviction a container may have no time of its own. Those of the others say nothing about it.
        stops = [
            each.last_transition_time
            for each in self.conditions
            if (each.type, each.status) in (("DisruptionTarget", "True"), ("PodReadyToStartContainers", "False"))
            and each.last_transition_time
        ]
        return max(ends + stops) if stops else None
