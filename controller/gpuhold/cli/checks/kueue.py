"""The doctor's check of Kueue, which admits no pod that asks for a resource without a quota, such as a share."""

from collections.abc import AsyncIterator, Iterable

import yaml
from msgspec import ValidationError, convert
from msgspec.json import decode

from gpuhold.api import kinds
from gpuhold.api.meta import Metadata, Wire
from gpuhold.api.shares import PREFIX
from gpuhold.cli.checks.findings import Finding, Level
from gpuhold.cli.checks.shares import needs_shares
from gpuhold.cli.checks.templates import DEPLOYMENT
from gpuhold.cli.session import Session
from gpuhold.kube.errors import ApiError
from gpuhold.rules.cache.view import View

_GROUP = "kueue.x-k8s.io"
_SETTING = f"{PREFIX} to resources.excludeResourcePrefixes"


class _Resources(Wire, frozen=True):
    exclude_resource_prefixes: tuple[str, ...] | None = None
    quota_check_strategy: str | None = None


class _Configuration(Wire, frozen=True):
    api_version: str
    resources: _Resources | None = None


async def check_kueue(session: Session, view: View) -> list[Finding]:
    """Says nothing where there is no Kueue."""
    if not view.cluster_settings.publishes_shares or not await _is_present(session):
        return []
    findings = []
    async for deployment, config_map, texts in _configurations(session):
        if (ignores := ignores_shares(texts)) is None:
            continue
        if ignores:
            findings.append(Finding("kueue", Level.OK, f"{deployment.key} ignores shares"))
            continue
        message = f"{deployment.key} wants a quota for each share, so it admits no pod on a reservation or on demand"
        fix = (
            f"add {_SETTING} in the ConfigMap {deployment.namespace}/{config_map} (with Helm, in the value "
            "managerConfig.controllerManagerConfigYaml), then run "
            f"'kubectl rollout restart deployment {deployment.name} -n {deployment.namespace}'"
        )
        level = Level.FAULT if needs_shares(view) else Level.WARNING
        findings.append(Finding("kueue", level, message, fix, (f"{deployment.namespace}/{config_map}",)))
    message = "not checked: Kueue's kinds are served, but no Deployment with its configuration was found"
    return findings or [Finding("kueue", Level.WARNING, message, f"wherever it is configured, add {_SETTING}")]


def ignores_shares(texts: Iterable[str]) -> bool | None:
    """None if none of the texts is Kueue's Configuration."""
    for text in texts:
        try:
            found = convert(yaml.safe_load(text), _Configuration)
        except (yaml.YAMLError, ValidationError):
            continue
        if found.api_version.startswith(f"config.{_GROUP}/"):
            resources = found.resources or _Resources()
            prefixes = resources.exclude_resource_prefixes or ()
            excluded = all(f"{PREFIX}{sort}.".startswith(prefixes) for sort in ("held", "free", "spot"))
            return excluded or resources.quota_check_strategy == "IgnoreUndeclared"
    return None


async def _is_present(session: Session) -> bool:
    try:
        await session.client.request("GET", f"/apis/{_GROUP}")
    except ApiError as error:
        if error.status == 404:
            return False
        raise
    return True


async def _configurations(session: Session) -> AsyncIterator[tuple[Metadata, str, list[str]]]:
    """Each Deployment that may be Kueue's, with the name and the values of each ConfigMap that it mounts."""
    async for raw in session.items(DEPLOYMENT):
        found = decode(raw)
        metadata = convert(found["metadata"], Metadata)
        if any("kueue" in each for each in (metadata.name, metadata.labels.get("app.kubernetes.io/name", ""))):
            volumes = found["spec"]["template"]["spec"].get("volumes", ())
            for name in filter(None, (each.get("configMap", {}).get("name") for each in volumes)):
                for config_map in await session.named(kinds.CONFIG_MAP, name, metadata.namespace):
                    yield metadata, name, list(decode(config_map).get("data", {}).values())
