"""What KubeVirt answers when a drain evicts a VM's launcher."""

from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from msgspec.json import decode

from gpuhold.api import kinds
from gpuhold.api.meta import Condition, Metadata, Wire, find_condition, object_key
from gpuhold.api.pods import Pod
from gpuhold.cli.session import NotServedError, Session
from gpuhold.rules.cache.view import View


class Eviction(str, Enum):
    EVICTED = "evicted"
    MIGRATES = "migrates"
    BLOCKS = "blocks"


class EvictionRule(NamedTuple):
    strategy: str
    can_migrate: bool


class _Strategy(Wire, frozen=True):
    eviction_strategy: str | None = None


class _KubeVirtSpec(Wire, frozen=True):
    configuration: _Strategy = _Strategy()


class _KubeVirt(Wire, frozen=True):
    spec: _KubeVirtSpec = _KubeVirtSpec()


class _Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()


class _VMI(Wire, frozen=True):
    metadata: Metadata
    spec: _Strategy = _Strategy()
    status: _Status = _Status()


async def eviction_rules(session: Session, view: View) -> dict[str, EvictionRule]:
    """By VMI key, also for those without claims. A VMI's own strategy comes before the cluster's."""
    default, rules = None, {}
    if view.kubevirt:
        for raw in await session.named(kinds.KUBEVIRT, view.kubevirt.name, view.kubevirt.namespace):
            default = decode(raw, type=_KubeVirt).spec.configuration.eviction_strategy
    with suppress(NotServedError):
        async for raw in session.items(kinds.VMI):
            vmi = decode(raw, type=_VMI)
            condition = find_condition(vmi.status.conditions, "LiveMigratable")
            can_migrate = condition is not None and condition.status == "True"
            rules[vmi.metadata.key] = EvictionRule(vmi.spec.eviction_strategy or default or "None", can_migrate)
    return rules


def eviction_of(pod: Pod, rules: Mapping[str, EvictionRule]) -> tuple[Eviction, str]:
    """With the cause and the fix, if it blocks."""
    owner = pod.controller
    rule = rules.get(object_key(pod.namespace, owner.name)) if owner and owner.kind == kinds.VMI.name else None
    if not rule:
        return Eviction.EVICTED, ""
    if rule.strategy == "External":
        return Eviction.BLOCKS, "its evictionStrategy is External, so the drain waits until something else stops it"
    if rule.strategy == "LiveMigrate" or (rule.strategy == "LiveMigrateIfPossible" and rule.can_migrate):
        # The pod webhook refuses the migration target of a VM with claims.
        if rule.can_migrate and not pod.vmi_uid:
            return Eviction.MIGRATES, ""
        return Eviction.BLOCKS, (
            f"its evictionStrategy is {rule.strategy}, and it cannot migrate with its GPUs; "
            "stop it, or restart it once the node is cordoned"
        )
    return Eviction.EVICTED, ""
