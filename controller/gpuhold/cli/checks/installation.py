"""The doctor's checks of the installation: CRDs, leader, webhooks and certificate."""

import asyncio
import time
from datetime import datetime, timedelta

from cryptography import x509
from msgspec import field
from msgspec.json import decode

from gpuhold.api import kinds, names
from gpuhold.api.meta import EPOCH, Metadata, Wire
from gpuhold.cli.checks.findings import RUN_INSTALL, Finding, Level
from gpuhold.cli.output import some
from gpuhold.cli.session import ForbiddenError, NotServedError, Session
from gpuhold.kube.errors import ApiError
from gpuhold.kube.lease import DURATION, RENEW_DEADLINE
from gpuhold.rules.config import Config

_OURS = (
    kinds.GPU_NODE,
    kinds.CLASS,
    kinds.CLAIM,
    kinds.RESERVATION,
    kinds.BUDGET,
    kinds.USAGE_RECORD,
    kinds.ACCOUNT,
    kinds.SETTINGS,
)
# What goes wrong without each webhook.
_WEBHOOKS = {
    f"claims.{names.GROUP}": (Level.FAULT, "orders are not checked when they are made"),
    f"pods.{names.GROUP}": (Level.FAULT, "pods cannot use claims"),
    f"vmis.{names.GROUP}": (Level.FAULT, "VMs cannot use claims"),
    f"pod-updates.{names.GROUP}": (Level.WARNING, "'kubectl apply' of a pod that has its GPUs may be refused"),
    f"reservations.{names.GROUP}": (Level.FAULT, "reservations are not checked when they are made"),
    f"gpu-pods.{names.GROUP}": (Level.FAULT, "pods cannot use reservations, or run on demand unmodified"),
    f"exempt-gpu-pods.{names.GROUP}": (Level.WARNING, "pods in exempt namespaces cannot use reservations"),
    f"gpu-vmis.{names.GROUP}": (Level.WARNING, "a VM whose pod will be refused is not told so at once"),
    f"bindings.{names.GROUP}": (Level.FAULT, "a tenant who may bind pods can put them on held GPUs"),
}
# The binder renews much earlier, so a certificate that gets this close is not being renewed.
_EXPIRES_SOON = timedelta(days=30)


class _LeaseSpec(Wire, frozen=True):
    holder_identity: str | None = None
    renew_time: datetime = EPOCH


class _Lease(Wire, frozen=True):
    metadata: Metadata
    spec: _LeaseSpec = _LeaseSpec()


class _ClientConfig(Wire, frozen=True):
    ca_bundle: bytes = b""


class _Webhook(Wire, frozen=True):
    name: str
    client_config: _ClientConfig


class _Configuration(Wire, frozen=True):
    webhooks: list[_Webhook] = field(default_factory=list)


async def crds(session: Session) -> Finding:
    missing = []
    for kind in _OURS:
        try:
            await session.probe(kind)
        except NotServedError:
            missing.append(kind.name)
    if missing:
        return Finding("crds", Level.FAULT, f"missing: {some(missing)}", RUN_INSTALL, tuple(missing))
    return Finding("crds", Level.OK, f"all {len(_OURS)} are served")


async def leader(session: Session, namespace: str | None, *, has_led: bool) -> Finding:
    """Waits to see a renewal, since our clock may differ from the binder's."""
    leases = await _leases(session, namespace or "")
    look = f"read its log: kubectl logs -n {_namespace(leases, namespace)} deployment/gpu-binder"
    if not leases and has_led:
        fix = f"unless the binder runs with --leader-elect=false, check --binder-namespace and {look}"
        return Finding("leader", Level.WARNING, f"there is no Lease {names.LEASE_NAME}", fix)
    deadline = time.monotonic() + RENEW_DEADLINE
    while any(each.spec.holder_identity for each in leases) and time.monotonic() < deadline:
        await asyncio.sleep(0.25)
        for lease in await _leases(session, namespace or ""):
            if lease.spec.holder_identity and lease not in leases:
                return Finding("leader", Level.OK, f"a binder is renewing the Lease {lease.metadata.key}")
    return Finding("leader", Level.FAULT, "no binder leads, so no claim is placed or released", f"start it, or {look}")


async def has_no_leader(session: Session) -> bool:
    """A quick answer, and False wherever the Lease does not tell."""
    try:
        leases = await _leases(session, "")
    except ForbiddenError:
        return False
    oldest = session.now() - timedelta(seconds=DURATION)
    return bool(leases) and not any(each.spec.holder_identity and each.spec.renew_time > oldest for each in leases)


async def binder_namespace(session: Session, given: str | None) -> str | None:
    return given or next((each.metadata.namespace for each in await _leases(session, "")), None)


def disabled() -> Finding:
    message = "the binder is disabled, so it places and moves no claim, and starts no pod or VM"
    fix = f"set binder_enable_gpu to true and {RUN_INSTALL}, or start an external binder without --enable-gpu=false"
    return Finding("leader", Level.WARNING, message, fix)


async def webhooks(session: Session) -> list[Finding]:
    found = [decode(raw, type=_Configuration) for raw in await session.named(kinds.WEBHOOKS, names.WEBHOOKS_NAME)]
    ours = [hook for configuration in found for hook in configuration.webhooks if hook.name in _WEBHOOKS]
    missing = unregistered({hook.name for hook in ours})
    if missing and missing.level is Level.FAULT:
        return [missing]
    reach = await _reachability(session)
    problems = [each for each in (missing, reach) if each and each.level is not Level.OK]
    return [*(problems or [reach]), certificate([hook.client_config.ca_bundle for hook in ours], session.now())]


def unregistered(registered: set[str]) -> Finding | None:
    missing = sorted(_WEBHOOKS.keys() - registered)
    if not missing:
        return None
    levels, effects = zip(*(_WEBHOOKS[name] for name in missing), strict=True)
    message = "not registered: " + "; ".join(f"{name}, so {each}" for name, each in zip(missing, effects, strict=True))
    level = Level.FAULT if Level.FAULT in levels else Level.WARNING
    return Finding("webhooks", level, message, RUN_INSTALL, tuple(missing))


def certificate(bundles: list[bytes], now: datetime) -> Finding:
    """Each authority signs one certificate and ends with it, so the Secret and its key need not be read."""
    fix = "the binder renews it by itself; check that it runs, and read its log"
    try:
        end = min(max(each.not_valid_after_utc for each in x509.load_pem_x509_certificates(pem)) for pem in bundles)
    except ValueError:
        return Finding("certificate", Level.FAULT, "a webhook has no readable caBundle", fix)
    if end <= now:
        return Finding("certificate", Level.FAULT, f"expired on {end.date()}", fix)
    if end <= now + _EXPIRES_SOON:
        return Finding("certificate", Level.WARNING, f"expires on {end.date()}", fix)
    return Finding("certificate", Level.OK, f"valid until {end.date()}")


async def _reachability(session: Session) -> Finding:
    """Only the API server's own way there counts. The pod names no claim, so a working webhook refuses it."""
    pod = {
        "metadata": {"name": "gpuhold-doctor", "labels": {names.REFERENCE_LABEL: "true"}},
        "spec": {"containers": [{"name": "probe", "image": "none"}]},
    }
    answer = "the pod webhook was not asked"
    try:
        await session.client.request("POST", kinds.POD.path("default"), pod, {"dryRun": "All"})
    except ApiError as error:
        answer = error.message
    webhook = f'webhook "pods.{names.GROUP}"'
    if f"{webhook} denied" in answer:
        return Finding("webhooks", Level.OK, "the API server reaches the binder and trusts its certificate")
    if f"failed calling {webhook}" in answer:
        message = f"no pod or VM can start on a claim: {answer.rpartition('failed to call webhook: ')[2]}"
        fix = "check that a binder is ready, and that firewalls and NetworkPolicies let the API server reach its port"
        return Finding("webhooks", Level.FAULT, message, fix)
    fix = "the test needs a dry run of a pod in namespace default to reach the webhook"
    return Finding("webhooks", Level.WARNING, f"not tested: {answer}", fix)


async def _leases(session: Session, namespace: str) -> list[_Lease]:
    return [decode(raw, type=_Lease) for raw in await session.named(kinds.LEASE, names.LEASE_NAME, namespace)]


def _namespace(leases: list[_Lease], given: str | None) -> str:
    return given or next((each.metadata.namespace for each in leases), Config.namespace)
