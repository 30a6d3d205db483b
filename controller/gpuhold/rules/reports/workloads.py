"""Cozystack bills from Workloads, so each holding claim has one."""

from collections.abc import Iterator
from typing import Any

from gpuhold.api import kinds, names
from gpuhold.api.claims import Claim
from gpuhold.api.cozystack import WORKLOAD_PREFIX, Workload
from gpuhold.api.meta import Owner, object_key, short_hash, shorten
from gpuhold.rules.cache.view import Availability, View
from gpuhold.rules.output.writes import Write, create, delete, patch, replacing
from gpuhold.rules.reports.context import ReportContext

_SELECTS_NOTHING = {f"{names.GROUP}/selects": "nothing"}


def workload_name(claim_name: str) -> str:
    name = WORKLOAD_PREFIX + claim_name
    if len(name) <= names.MAX_NAME_LENGTH:
        return name
    suffix = f"-{short_hash(claim_name)}"
    return shorten(name, names.MAX_NAME_LENGTH - len(suffix)) + suffix


def report_workload(context: ReportContext, claim_key: str) -> Iterator[Write]:
    if write := _next_write(context.view, claim_key):
        yield write


def _next_write(view: View, claim_key: str) -> Write | None:
    if view.availability(kinds.WORKLOAD) is not Availability.SERVED:
        return None
    namespace, _, claim_name = claim_key.partition("/")
    name = workload_name(claim_name)
    claim, found = view.claims.get(claim_key), view.workloads.get(object_key(namespace, name))
    if found and found.deleted:
        return None
    if not (claim and claim.holds):
        return delete(found, "deleted Workload") if found and _is_ours(found) else None
    home = view.namespaces.get(namespace)
    if not home or home.deleted or (found and found.monitor and not _is_ours(found)):
        return None
    return _keep_monitor(view, namespace) or _restore(claim, name, found)


def _is_ours(workload: Workload) -> bool:
    """An application may have a Workload whose name merely looks like ours."""
    return workload.monitor == names.MONITOR_NAME or any(owner.kind == kinds.CLAIM.name for owner in workload.owners)


def _keep_monitor(view: View, namespace: str) -> Write | None:
    """Cozystack deletes a Workload whose monitor does not exist, so the monitor comes first."""
    if view.availability(kinds.WORKLOAD_MONITOR) is not Availability.SERVED:
        return None
    monitor = view.monitors.get(object_key(namespace, names.MONITOR_NAME))
    if not monitor:
        metadata = {"name": names.MONITOR_NAME, "namespace": namespace}
        return create(kinds.WORKLOAD_MONITOR, metadata, {"spec": {"selector": _SELECTS_NOTHING}}, "created monitor")
    if monitor.selector != _SELECTS_NOTHING:
        return patch(monitor, {"spec": {"selector": replacing(monitor.selector, _SELECTS_NOTHING)}}, "restored monitor")
    return None


def _restore(claim: Claim, name: str, found: Workload | None) -> Write | None:
    owner = Owner(kinds.CLAIM.name, claim.name, claim.uid, controller=True)
    reference = {"apiVersion": kinds.CLAIM.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid}
    metadata: dict[str, Any] = {
        "labels": {names.MONITOR_LABEL: names.MONITOR_NAME},
        "ownerReferences": [reference | {"controller": True}],
    }
    resources = {f"{names.GROUP}/{claim.class_name}": str(claim.count)}
    status = {"kind": "gpu-claim", "type": claim.class_name, "resources": resources, "operational": True}
    if not found:
        metadata |= {"name": name, "namespace": claim.namespace}
        return create(kinds.WORKLOAD, metadata, {"status": status}, "created Workload")
    current = found.status or {}
    if (found.monitor, found.owners) == (names.MONITOR_NAME, (owner,)) and status.items() <= current.items():
        return None
    status["resources"] = replacing(current.get("resources"), resources)
    return patch(found, {"metadata": metadata, "status": status}, "restored Workload")
