"""Builders for Cozystack's tenants, each named by its namespace: tenant-root, tenant-a, tenant-a-b."""

from collections.abc import Mapping

from lab.api import Api, Object
from lab.objects import namespace

ROOT = "tenant-root"


def parent(tenant: str) -> str:
    """The root is its own parent, since its HelmRelease is in its own namespace."""
    above = tenant.rpartition("-")[0]
    return ROOT if above == "tenant" else above


def tenant_namespace(tenant: str, labels: Mapping[str, str] | None = None) -> Object:
    lineage = [tenant]
    while lineage[-1] != ROOT:
        lineage.append(parent(lineage[-1]))
    return namespace(tenant, {f"tenant.cozystack.io/{each}": "" for each in lineage} | dict(labels or {}))


def tenant_release(tenant: str, quotas: object = None) -> Object:
    """`quotas` becomes `resourceQuotas` as it is, readable or not. Without it the release has no values."""
    return {
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {
            "name": f"tenant-{tenant.rpartition('-')[2]}",
            "namespace": parent(tenant),
            "labels": {"apps.cozystack.io/application.kind": "Tenant"},
        },
        "spec": {"interval": "5m"} | ({} if quotas is None else {"values": {"resourceQuotas": quotas}}),
    }


def apply_tenant(api: Api, tenant: str, quotas: object = None) -> None:
    """Create or change a tenant. Its parent must exist."""
    api.apply(tenant_namespace(tenant))
    api.apply(tenant_release(tenant, quotas))
