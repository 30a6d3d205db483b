"""A Lease does not fence: a leader that was frozen can still send what it had planned.

So each leader has a term. Its writes carry the term as their field manager, and an admission policy refuses the
binder's writes under any term but the one in GPUSettings.
"""

import asyncio
import logging
import secrets
from collections.abc import Callable
from dataclasses import replace

from gpuhold.api import kinds, names
from gpuhold.api.catalog import decode_settings
from gpuhold.kube.backoff import Backoff
from gpuhold.kube.client import Client
from gpuhold.kube.errors import ApiError, KubeError
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.reports.settings import term_values

log = logging.getLogger(__name__)

_PATH = kinds.SETTINGS.path(name=names.SETTINGS_NAME)
_POLICY = "gpuhold-leader-fence"
_TERM_PREFIX = "gpu-binder-"


async def begin_term(client: Client, config: Config, is_leader: Callable[[], bool]) -> Config:
    """Returns the configuration with a new term, once no write of an earlier one can land."""
    term = f"{_TERM_PREFIX}{secrets.token_hex(6)}"
    config = replace(config, term=term)
    backoff = Backoff(first=0.02, longest=0.5)
    complaint = ""
    while True:
        error: KubeError | None = None
        try:
            # The policy reads the term through a cache. It has ours when it lets us write, and then it has no other.
            if await _announce(client, config, is_leader) and await _is_admitted(client, term):
                if await _is_admitted(client, f"{_TERM_PREFIX}deposed"):
                    log.warning(
                        f"the policy {_POLICY} is not in force, so a frozen leader could still write; run install"
                    )
                return config
        except KubeError as caught:
            error = caught
            if str(error) != complaint:
                complaint = str(error)
                log.warning("cannot begin a term yet", extra={"error": complaint})
        await asyncio.sleep(backoff.pause(error))


def is_superseded(view: View, term: str) -> bool:
    """The clock of a paused machine stands still, so its leader still trusts the Lease and would restore its term."""
    settings = view.settings.get(names.SETTINGS_NAME)
    current = settings.values.get("term", "") if settings else ""
    return current != term and current.startswith(_TERM_PREFIX)


async def _announce(client: Client, config: Config, is_leader: Callable[[], bool]) -> bool:
    """The same write says whether the term publishes shares, so that a failover leaves the webhooks no gap."""
    term, spec = config.term, term_values(config)
    query = {"fieldManager": term}
    try:
        settings = decode_settings(await client.request("GET", _PATH))
    except ApiError as error:
        if error.status != 404:
            raise
        settings = None
    # Asked between the read and the guarded write, so that we cannot overwrite a successor's term.
    if not is_leader():
        return False
    if not settings:
        body = {"apiVersion": kinds.SETTINGS.api_version, "kind": kinds.SETTINGS.name, "spec": spec}
        metadata = {"name": names.SETTINGS_NAME, "labels": names.OWN_LABELS}
        await client.request("POST", kinds.SETTINGS.path(), body | {"metadata": metadata}, query)
    elif settings.values.get("term") != term:
        guard = {"resourceVersion": str(settings.version)}
        await client.request("PATCH", _PATH, {"metadata": guard, "spec": spec}, query)
    return True


async def _is_admitted(client: Client, term: str) -> bool:
    """The policy also covers dry runs on GPUSettings, which unlike a claim always exists."""
    try:
        await client.request("PATCH", _PATH, {}, {"fieldManager": term, "dryRun": "All"})
    except ApiError as error:
        if "not the leader's term" in error.message:
            return False
        raise
    return True
