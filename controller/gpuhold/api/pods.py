"""Pods."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder, decode

from gpuhold.api import kinds, names
from gpuhold.api.meta import Metadata, Object, Owner, Wire, object_key
from gpuhold.api.pod_status import PodStatus
from gpuhold.api.references import Reference, references_of, template_claim_name
from gpuhold.api.resources import Quantities, extended_units
from gpuhold.api.scheduling import NodeTerm, NodeTerms, Toleration
from gpuhold.api.shares import parse_share, split_shares

# Every launcher asks for kvm and tun. That does not make it our business.
_KUBEVIRT_DEVICES = "devices.kubevirt.io/"
_TEMPORARY_POD = "kubevirt.io/ephemeral-provisioning"
_LONGEST_QUOTE = 400


class Consumer(Object, kw_only=True, frozen=True):
    """A pod or a VMI."""

    references: tuple[Reference, ...] = ()
    controller: Owner | None = None
    finished: bool = False

    @property
    def workload(self) -> str:
        """The same for the consumer that replaces it: its controller's UID, or without one its own key."""
        return self.controller.uid if self.controller else self.key

    def claim_keys(self) -> tuple[str, ...]:
        """One for each reference, whether the claim exists or not."""
        return tuple(
            object_key(self.namespace, reference.claim or template_claim_name(self.name, self.uid, item))
            for item, reference in enumerate(self.references)
        )

    def references_by_claim(self) -> dict[str, Reference]:
        return dict(zip(self.claim_keys(), self.references, strict=True))


class Constraints(Wire, frozen=True):
    """What a pod that is not on a node yet asks of one."""

    node_selector: dict[str, str] = {}
    terms: tuple[NodeTerm, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    volume_claims: tuple[str, ...] = ()
    gates: tuple[str, ...] = ()


class Pod(Consumer, kw_only=True, frozen=True):
    kind = kinds.POD
    vmi_uid: str = ""
    node: str = ""
    # Without its shares.
    requests: dict[str, int] = {}
    shares: dict[str, int] = {}
    finalizers: tuple[str, ...] = ()
    constraints: Constraints = Constraints()
    # KubeVirt's pod that only makes a volume bind.
    temporary: bool = False
    unschedulable: bool = False
    scheduler_message: str = ""
    # The reason, if kubelet failed the pod instead of starting it.
    kubelet_refusal: str = ""
    # None while it runs, and if its status does not tell.
    finished_at: datetime | None = None
    # Only for a pod with a share.
    scheduled_at: datetime | None = None
    # What it gets to shut down, or has got if it is being deleted.
    grace_seconds: int = 30
    # Where the scheduler is preempting for it.
    nominated_node: str = ""
    has_spot_priority: bool = False
    # Only for a pod with that priority, which no PodDisruptionBudget may select.
    labels: dict[str, str] = {}

    @property
    def consumer_uid(self) -> str:
        return self.vmi_uid or self.uid

    @property
    def gated(self) -> bool:
        return names.SCHEDULING_GATE in self.constraints.gates

    @property
    def other_gates(self) -> list[str]:
        return [gate for gate in self.constraints.gates if gate != names.SCHEDULING_GATE]

    @property
    def class_shares(self) -> dict[str, int]:
        """The free shares of an on-demand pod, or the spot shares of a spot pod. Other pods have none."""
        return {name: units for name, units in self.shares.items() if parse_share(name).class_name}

    @property
    def is_spot(self) -> bool:
        return any(parse_share(name).spot for name in self.shares)

    @property
    def awaits_billing(self) -> bool:
        return names.BILLING_FINALIZER in self.finalizers

    def requests_by_user(self) -> Iterator[tuple[str, str, int]]:
        """Who is to hold how much of each resource for it: a reservation, by its key, or else its own consumer."""
        for resource, requested in self.requests.items():
            left = requested
            for name, units in self.shares.items():
                share = parse_share(name)
                if share.reservation and share.resource == resource and (drawn := min(units, left)):
                    yield share.reservation, resource, drawn
                    left -= drawn
            if left:
                yield self.consumer_uid, resource, left


class _Resources(Wire, frozen=True):
    requests: Quantities = {}
    limits: Quantities = {}


class Container(Wire, frozen=True):
    name: str = ""
    resources: _Resources = _Resources()
    restart_policy: str = ""

    @property
    def requests(self) -> Counter[str]:
        # The API server copies a missing request from the limit, but not before a webhook's own patch.
        return Counter(extended_units(self.resources.limits | self.resources.requests))


class _NodeAffinity(Wire, frozen=True):
    required_during_scheduling_ignored_during_execution: NodeTerms = NodeTerms()


class _Affinity(Wire, frozen=True):
    node_affinity: _NodeAffinity = _NodeAffinity()


class _ClaimName(Wire, frozen=True):
    claim_name: str


class _PodVolume(Wire, frozen=True):
    name: str
    persistent_volume_claim: _ClaimName | None = None
    ephemeral: dict[str, Any] | None = None


class _Gate(Wire, frozen=True):
    name: str


class PodSpec(Wire, frozen=True):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    overhead: Quantities = {}
    node_selector: dict[str, str] = {}
    affinity: _Affinity = _Affinity()
    tolerations: tuple[Toleration, ...] = ()
    volumes: tuple[_PodVolume, ...] = ()
    scheduling_gates: tuple[_Gate, ...] = ()
    termination_grace_period_seconds: int = 30
    priority_class_name: str = ""

    @property
    def has_spot_priority(self) -> bool:
        return self.priority_class_name == names.SPOT_PRIORITY_CLASS

    def sidecar_names(self) -> set[str]:
        return {each.name for each in self.init_containers if each.restart_policy == "Always"}

    def requests(self) -> dict[str, int]:
        """The scheduler's rule: an init container runs alone, but for the sidecars started before it."""
        running: Counter[str] = Counter()
        peak: Counter[str] = Counter()
        for container in self.init_containers:
            if container.restart_policy == "Always":
                running += container.requests
            else:
                peak |= running + container.requests
        for container in self.containers:
            running += container.requests
        return dict((peak | running) + Counter(extended_units(self.overhead)))


class _Pod(Wire, frozen=True):
    metadata: Metadata
    spec: PodSpec
    status: Raw = Raw(b"{}")


_pods = Decoder(_Pod)


def decode_pod(raw: bytes) -> Pod | None:
    """None for a pod that does not matter, which is most of them."""
    wire = _pods.decode(raw)
    metadata, spec = wire.metadata, wire.spec
    requests, shares = split_shares(spec.requests())
    labelled = metadata.labels.get(names.REFERENCE_LABEL) == "true"
    if not labelled and all(name.startswith(_KUBEVIRT_DEVICES) for name in requests):
        return None
    status = decode(wire.status, type=PodStatus)
    grace = metadata.deletion_grace_period_seconds
    # Once kubelet has let go of a deleted pod, only our finalizer keeps the object.
    is_gone = grace == 0 and names.BILLING_FINALIZER in metadata.finalizers
    finished = status.finished or is_gone
    is_ours = labelled or bool(shares)
    if finished and not is_ours:
        return None
    finished_at = status.finished_at(len(spec.containers), spec.sidecar_names()) if finished else None
    # Only labelled pods pass the webhook that vouches for this annotation.
    vmi_uid = metadata.annotations.get(names.LAUNCHER_ANNOTATION, "") if labelled else ""
    refusal = status.scheduler_refusal()
    return Pod(
        **metadata.identity(),
        references=() if vmi_uid else references_of(metadata),
        controller=metadata.controller,
        finished=finished,
        vmi_uid=vmi_uid,
        node=spec.node_name,
        requests=requests,
        shares=shares,
        finalizers=metadata.finalizers if labelled else (),
        constraints=constraints_of(metadata, spec) if is_ours and not spec.node_name else Constraints(),
        temporary=bool(vmi_uid) and metadata.annotations.get(_TEMPORARY_POD) == "true",
        unschedulable=refusal is not None,
        scheduler_message=refusal[:_LONGEST_QUOTE] if refusal and is_ours else "",
        kubelet_refusal=status.kubelet_refusal(),
        finished_at=finished_at or (metadata.deletion_timestamp if is_gone else None),
        scheduled_at=status.scheduled_at() if shares else None,
        grace_seconds=spec.termination_grace_period_seconds if grace is None else grace,
        nominated_node=status.nominated_node_name,
        has_spot_priority=spec.has_spot_priority,
        labels=metadata.labels if spec.has_spot_priority else {},
    )


def constraints_of(metadata: Metadata, spec: PodSpec) -> Constraints:
    volume_claims = [
        volume.persistent_volume_claim.claim_name
        if volume.persistent_volume_claim
        else f"{metadata.name}-{volume.name}"
        for volume in spec.volumes
        if volume.persistent_volume_claim or volume.ephemeral is not None
    ]
    return Constraints(
        node_selector=spec.node_selector,
        terms=spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution.node_selector_terms,
        tolerations=spec.tolerations,
        volume_claims=tuple(object_key(metadata.namespace, name) for name in volume_claims),
        gates=tuple(gate.name for gate in spec.scheduling_gates),
    )
