"""Cozystack's tenants and Workloads."""

from typing import Any

from msgspec import Raw
from msgspec.json import decode

from gpuhold.api import kinds, names
from gpuhold.api.meta import Metadata, Object, Owner, Wire, object_key
from gpuhold.api.resources import is_extended, units

TENANT_LABEL = "apps.cozystack.io/application.kind=Tenant"
WORKLOAD_PREFIX = "gpu-"
_PREFIX = "tenant-"
_ROOT = "tenant-root"


def tenant_chain(namespace: str) -> list[str]:
    """The namespace and its ancestors, or nothing if it is not a tenant's."""
    if not namespace.startswith(_PREFIX):
        return []
    segments = namespace.split("-")
    chain = ["-".join(segments[:length]) for length in range(len(segments), 1, -1)]
    return chain if chain[-1] == _ROOT else [*chain, _ROOT]


def tenant_release_key(namespace: str) -> str:
    """A tenant's HelmRelease lives in its parent's namespace."""
    parent = [*tenant_chain(namespace), _ROOT][1]
    return object_key(parent, _PREFIX + namespace.rpartition("-")[2])


class Tenant(Object, kw_only=True, frozen=True):
    kind = kinds.HELM_RELEASE
    limits: dict[str, int] = {}
    raw_limits: dict[str, int] = {}
    # What could not be read, if anything.
    unreadable: str = ""

    @property
    def own_namespace(self) -> str:
        return self.name if self.namespace == _ROOT else f"{self.namespace}-{self.name.removeprefix(_PREFIX)}"


class _Values(Wire, frozen=True):
    resource_quotas: dict[str, Any] | None = None


class _ReleaseSpec(Wire, frozen=True):
    values: Raw = Raw(b"null")


class _Release(Wire, frozen=True):
    metadata: Metadata
    spec: _ReleaseSpec = _ReleaseSpec()


def decode_tenant(raw: bytes) -> Tenant:
    wire = decode(raw, type=_Release)
    limits: dict[str, int] = {}
    raw_limits: dict[str, int] = {}
    key = ""
    try:
        values: _Values | None = decode(wire.spec.values, type=_Values | None)
        for key, value in ((values and values.resource_quotas) or {}).items():
            name = key.strip().removeprefix("requests.").removeprefix("limits.")
            if name.lower().startswith(f"{names.GROUP}/"):
                table, name = limits, name.partition("/")[2].lower()
            elif is_extended(name) and ".storageclass.storage.k8s.io/" not in name:
                table = raw_limits
            else:
                continue
            limit = units(str(value))
            table[name] = min(limit, table.get(name, limit))
    except ValueError:
        return Tenant(**wire.metadata.identity(), unreadable=f"resourceQuotas[{key[:80]}]" if key else "resourceQuotas")
    return Tenant(**wire.metadata.identity(), limits=limits, raw_limits=raw_limits)


class Workload(Object, kw_only=True, frozen=True):
    kind = kinds.WORKLOAD
    monitor: str | None = None
    owners: tuple[Owner, ...] = ()
    status: Any = None

    @property
    def claim_key(self) -> str:
        """The owner's name is the only clue when ours was shortened."""
        owners = (owner.name for owner in self.owners if owner.kind == kinds.CLAIM.name)
        return object_key(self.namespace, next(owners, self.name.removeprefix(WORKLOAD_PREFIX)))


class Monitor(Object, kw_only=True, frozen=True):
    kind = kinds.WORKLOAD_MONITOR
    selector: Any = None


class _Loose(Wire, frozen=True):
    metadata: Metadata
    spec: dict[str, Any] = {}
    status: Any = None


def decode_workload(raw: bytes) -> Workload | None:
    wire = decode(raw, type=_Loose)
    metadata = wire.metadata
    if not metadata.name.startswith(WORKLOAD_PREFIX):
        return None
    monitor = metadata.labels.get(names.MONITOR_LABEL)
    return Workload(**metadata.identity(), monitor=monitor, owners=metadata.owner_references, status=wire.status)


def decode_monitor(raw: bytes) -> Monitor:
    wire = decode(raw, type=_Loose)
    return Monitor(**wire.metadata.identity(), selector=wire.spec.get("selector"))
