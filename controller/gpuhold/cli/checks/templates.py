"""The workloads whose next pod or VM would ask for GPUs without a claim, for the doctor's checks."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import convert
from msgspec.json import decode

from gpuhold.api import kinds
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import Metadata
from gpuhold.api.pods import PodSpec, constraints_of
from gpuhold.api.references import references_of
from gpuhold.api.resources import extended_units
from gpuhold.cli.session import NotServedError, Session
from gpuhold.rules.fit.unmodified_pods import Wish

Json = dict[str, Any]

DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments")


def _pod_units(spec: Json) -> dict[str, int]:
    return convert(spec, PodSpec).requests()


def _vm_units(spec: Json) -> dict[str, int]:
    devices, resources = _at(spec, "domain", "devices"), _at(spec, "domain", "resources")
    entries = devices.get("gpus", []) + devices.get("hostDevices", [])
    asked = extended_units(_at(resources, "requests") | _at(resources, "limits"))
    return dict(Counter(each.get("deviceName", "") for each in entries)) | asked


class Maker(NamedTuple):
    """A kind that makes pods or VMs from a template."""

    kind: Kind
    # As people name one to kubectl.
    word: str
    template_path: tuple[str, ...] = ("spec", "template")
    units_of: Callable[[Json], dict[str, int]] = _pod_units


MAKERS = (
    Maker(DEPLOYMENT, "deployment"),
    Maker(Kind("StatefulSet", "apps/v1", "statefulsets"), "statefulset"),
    Maker(Kind("DaemonSet", "apps/v1", "daemonsets"), "daemonset"),
    Maker(Kind("ReplicaSet", "apps/v1", "replicasets"), "replicaset"),
    Maker(Kind("ReplicationController", "v1", "replicationcontrollers"), "replicationcontroller"),
    Maker(Kind("Job", "batch/v1", "jobs"), "job"),
    Maker(Kind("CronJob", "batch/v1", "cronjobs"), "cronjob", ("spec", "jobTemplate", "spec", "template")),
    Maker(kinds.VM, "vm", units_of=_vm_units),
    Maker(
        Kind("VirtualMachineInstanceReplicaSet", kinds.VM.api_version, "virtualmachineinstancereplicasets"),
        "vmirs",
        units_of=_vm_units,
    ),
)


class Template(NamedTuple):
    # As NAMESPACE/KIND/NAME.
    name: str
    wish: Wish
    has_node_name: bool = False


async def unmodified_templates(session: Session, gpus: set[str]) -> AsyncIterator[Template]:
    for maker in MAKERS:
        with suppress(NotServedError):
            async for raw in session.items(maker.kind):
                if template := unmodified_template(maker, raw, gpus):
                    yield template


def unmodified_template(maker: Maker, raw: bytes, gpus: set[str]) -> Template | None:
    """If its next pod or VM would ask for GPUs without a claim."""
    found = decode(raw)
    metadata = convert(found["metadata"], Metadata)
    # A Deployment's old ReplicaSets and a CronJob's Jobs are cured where they come from.
    if metadata.controller and metadata.controller.kind in ("Deployment", "CronJob"):
        return None
    # KubeVirt stores a template as it was typed, where an empty YAML key is a null.
    found = _without_nulls(found)
    template = _at(found, *maker.template_path)
    # One that cannot be read cannot start either.
    with suppress(ValueError, TypeError, AttributeError):
        spec = _at(template, "spec")
        units = {name: count for name, count in sorted(maker.units_of(spec).items()) if count and name in gpus}
        if units and not _has_claims(template) and not _has_ended(found):
            inherited = ("nodeSelector", "affinity", "priorityClassName")
            placement = convert({key: spec[key] for key in inherited if key in spec}, PodSpec)
            labels = convert(_at(template, "metadata", "labels"), dict[str, str])
            wish = Wish(
                metadata.namespace, labels, constraints_of(metadata, placement), units, placement.has_spot_priority
            )
            return Template(f"{metadata.namespace}/{maker.word}/{metadata.name}", wish, bool(spec.get("nodeName")))
    return None


def _has_claims(template: Json) -> bool:
    given = _at(template, "metadata")
    return bool(references_of(Metadata(labels=_at(given, "labels"), annotations=_at(given, "annotations"))))


def _has_ended(found: Json) -> bool:
    """Only a Job does."""
    conditions = _at(found, "status").get("conditions", ())
    return any(each["type"] in ("Complete", "Failed") and each["status"] == "True" for each in conditions)


def _at(found: Json, *path: str) -> Json:
    for key in path:
        found = found.get(key, {})
    return found


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_without_nulls(each) for each in value if each is not None]
    return value
