"""The doctor's check for workloads that ask for GPUs without a claim, also those that have no pod just now."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import convert
from msgspec.json import decode

from gpuhold.api import kinds, names
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import Metadata
from gpuhold.api.pods import PodSpec
from gpuhold.api.references import references_of
from gpuhold.cli.checks.findings import Finding, Level, Problem, findings_of
from gpuhold.cli.checks.policies import exempt_namespaces
from gpuhold.cli.output import some
from gpuhold.cli.session import NotServedError, Session
from gpuhold.cli.views.claims import workload_of
from gpuhold.cli.views.occupancy import gpu_names, gpu_requests, setting
from gpuhold.rules.cache.view import View

Json = dict[str, Any]


def _pod_resources(spec: Json) -> set[str]:
    return set(convert(spec, PodSpec).requests())


def _vm_resources(spec: Json) -> set[str]:
    devices, resources = _at(spec, "domain", "devices"), _at(spec, "domain", "resources")
    entries = devices.get("gpus", []) + devices.get("hostDevices", [])
    return {*(each.get("deviceName", "") for each in entries), *_at(resources, "limits"), *_at(resources, "requests")}


class Maker(NamedTuple):
    """A kind that makes pods or VMs from a template."""

    kind: Kind
    # As people name one to kubectl.
    word: str
    template_path: tuple[str, ...] = ("spec", "template")
    resources_of: Callable[[Json], set[str]] = _pod_resources


MAKERS = (
    Maker(Kind("Deployment", "apps/v1", "deployments"), "deployment"),
    Maker(Kind("StatefulSet", "apps/v1", "statefulsets"), "statefulset"),
    Maker(Kind("DaemonSet", "apps/v1", "daemonsets"), "daemonset"),
    Maker(Kind("ReplicaSet", "apps/v1", "replicasets"), "replicaset"),
    Maker(Kind("ReplicationController", "v1", "replicationcontrollers"), "replicationcontroller"),
    Maker(Kind("Job", "batch/v1", "jobs"), "job"),
    Maker(Kind("CronJob", "batch/v1", "cronjobs"), "cronjob", ("spec", "jobTemplate", "spec", "template")),
    Maker(kinds.VM, "vm", resources_of=_vm_resources),
    Maker(
        Kind("VirtualMachineInstanceReplicaSet", kinds.VM.api_version, "virtualmachineinstancereplicasets"),
        "vmirs",
        resources_of=_vm_resources,
    ),
)


async def check_raw_use(session: Session, view: View) -> list[Finding]:
    gpus = gpu_names(view)
    workloads = [name async for name in _raw_workloads(session, gpus)]
    problems = raw_use_problems(view, workloads, await exempt_namespaces(session))
    return findings_of("raw-use", problems, "no workload outside the exempt namespaces asks for GPUs without a claim")


def raw_use_problems(view: View, workloads: Collection[str], exempt: Collection[str]) -> Iterator[Problem]:
    gpus = gpu_names(view)
    pods = (pod for pod in view.pods.values() if gpu_requests(pod, gpus) and not (pod.references or pod.vmi_uid))
    everyone = {*workloads, *(f"{pod.namespace}/{workload_of(pod)}" for pod in pods)}
    if users := tuple(sorted(name for name in everyone if name.partition("/")[0] not in exempt)):
        forbidden = setting(view, "rawResourceNames") == "forbidden"
        risk = "refused at their next start" if forbidden else "refused once raw requests are forbidden"
        fix = (
            f"in each pod or template, replace the GPU request with the label {names.REFERENCE_LABEL}=true and the "
            f"annotation {names.CLAIMS_ANNOTATION}. Its value is the name of a claim that you order, or for replicas "
            '[{"claimTemplate": {"className": "CLASS", "count": 1}}]'
        )
        yield Problem(Level.WARNING, f"without a claim, so unmetered, and {risk}: {some(users)}", fix, users)


def raw_workload(maker: Maker, raw: bytes, gpus: set[str]) -> str | None:
    """Its name, as NAMESPACE/KIND/NAME, if its next pod or VM would ask for GPUs without a claim."""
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
        if maker.resources_of(_at(template, "spec")) & gpus and not _has_claims(template) and not _has_ended(found):
            return f"{metadata.namespace}/{maker.word}/{metadata.name}"
    return None


async def _raw_workloads(session: Session, gpus: set[str]) -> AsyncIterator[str]:
    for maker in MAKERS:
        with suppress(NotServedError):
            async for raw in session.items(maker.kind):
                if name := raw_workload(maker, raw, gpus):
                    yield name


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
