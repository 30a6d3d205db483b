"""Keeps the Secret, the webhooks' CA bundle and match conditions, and this replica's certificate in step.

Every replica does the same, and `resourceVersion` settles their races. A renewal has no gap because the bundle
trusts both authorities before any replica changes its certificate.
"""

import asyncio
import logging
import ssl
import tempfile
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from urllib.parse import urlsplit

from msgspec.json import decode

from gpuhold.admission.certificates import Identity, kept_current
from gpuhold.admission.match_conditions import set_match_conditions
from gpuhold.admission.review import Json
from gpuhold.api.kinds import SETTINGS, WEBHOOKS, Kind
from gpuhold.api.meta import short_hash
from gpuhold.api.names import SETTINGS_NAME, WEBHOOKS_NAME
from gpuhold.kube.backoff import Backoff
from gpuhold.kube.client import Client
from gpuhold.kube.errors import ApiError, KubeError
from gpuhold.kube.reflector import Reflector
from gpuhold.kube.tasks import race

log = logging.getLogger(__name__)

SECRET_NAME = "gpu-binder-webhook-tls"
_SECRET = Kind("Secret", "v1", "secrets")
# In the order of Identity's fields.
_KEYS = ("tls.crt", "tls.key", "ca.crt")

# API servers learn of a new bundle by watching. A replica that already serves can afford to give them longer.
_FIRST_NOTICE_SECONDS = 0.5
_RENEWAL_NOTICE_SECONDS = 5.0
_RECHECK_SECONDS = 600.0


class _Bell(asyncio.Event):
    """A sink for which all news is the same: look again."""

    def _ring(self, *_: object, **__: object) -> None:
        self.set()

    def list_started(self) -> None:
        """Its end is news enough."""

    listed = list_finished = list_failed = changed = deleted = _ring


class CertificateKeeper:
    def __init__(self, client: Client, namespace: str) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # Once true it stays so: taking every replica out of the Service would mend nothing.
        self.ready = False
        self._client = client
        self._namespace = namespace
        self._bell = _Bell()
        self._served = Identity()
        # The newest certificate, and since when we have seen it trusted.
        self._trusted = (b"", 0.0)

    async def run(self) -> None:
        watched = (
            (_SECRET.path(self._namespace), SECRET_NAME),
            (WEBHOOKS.path(), WEBHOOKS_NAME),
            (SETTINGS.path(), SETTINGS_NAME),
        )
        reflectors = (
            Reflector(self._client, path, {"fieldSelector": f"metadata.name={name}"}, self._bell)
            for path, name in watched
        )
        await race(self._keep(), *(reflector.run() for reflector in reflectors))

    async def _keep(self) -> None:
        backoff, complaint = Backoff(), ""
        while True:
            self._bell.clear()
            try:
                pause = await self._reconcile()
                backoff.reset()
                complaint = ""
            except (KubeError, OSError, ValueError) as error:
                lost_a_race = isinstance(error, ApiError) and error.status == 409
                if not lost_a_race and str(error) != complaint:
                    complaint = str(error)
                    log.warning("cannot keep the webhooks' certificate; trying again", extra={"error": complaint})
                await asyncio.sleep(backoff.pause(error))
                continue
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._bell.wait(), pause)

    async def _reconcile(self) -> float:
        """Returns how soon to look again, news or not."""
        # In this order, a bundle that was renewed between the two reads makes our write of the older one conflict.
        configuration = await self._find(WEBHOOKS.path(name=WEBHOOKS_NAME))
        if not configuration or not configuration.get("webhooks"):
            log.warning(
                f"there is no {WEBHOOKS.name} {WEBHOOKS_NAME}. Run 'ansible-playbook gpuhold.k8s.install', "
                "in external mode with binder_webhook_url, or pass --webhook-bind-address=0."
            )
            return _RECHECK_SECONDS
        secret = await self._find(_SECRET.path(self._namespace, SECRET_NAME))

        targets = [webhook["clientConfig"] for webhook in configuration["webhooks"]]
        hosts = set(map(_host, targets))
        bundles = [b64decode(target.get("caBundle", "")) for target in targets]
        stored = Identity(*(b64decode((secret or {}).get("data", {}).get(key, "")) for key in _KEYS))
        wanted = kept_current(stored, hosts, bundles, self._client.clock.now())
        if wanted != stored:
            await self._store(wanted, secret)
        if await self._set_match_conditions(configuration) or set(bundles) != {wanted.bundle}:
            await self._publish(wanted.bundle, configuration)
        return self._serve(wanted, hosts)

    async def _set_match_conditions(self, configuration: Json) -> bool:
        """From the names that the policies read, so that the webhooks see each pod that those would refuse."""
        settings = await self._find(SETTINGS.path(name=SETTINGS_NAME)) or {}
        listed = settings.get("spec", {}).get("resourceNames")
        return listed is not None and set_match_conditions(configuration["webhooks"], listed.split(","))

    async def _find(self, path: str) -> Json | None:
        try:
            return decode(await self._client.request("GET", path), type=Json)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def _store(self, identity: Identity, secret: Json | None) -> None:
        data = {key: b64encode(value).decode() for key, value in zip(_KEYS, identity, strict=True)}
        path = _SECRET.path(self._namespace, SECRET_NAME)
        if secret:
            patch = {"metadata": {"resourceVersion": secret["metadata"]["resourceVersion"]}, "data": data}
            await self._client.request("PATCH", path, patch)
        else:
            metadata = {"name": SECRET_NAME, "labels": {"app.kubernetes.io/part-of": "gpuhold"}}
            body = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls"}
            # RBAC can limit an apply to one name, but not a POST. With a manager each, a second replica conflicts.
            await self._client.apply(path, body | {"data": data}, f"gpu-binder-{short_hash(data['tls.crt'])}")
        log.info("stored the webhooks' certificate")

    async def _publish(self, bundle: bytes, configuration: Json) -> None:
        for webhook in configuration["webhooks"]:
            webhook["clientConfig"]["caBundle"] = b64encode(bundle).decode()
        guard = {"resourceVersion": configuration["metadata"]["resourceVersion"]}
        patch = {"metadata": guard, "webhooks": configuration["webhooks"]}
        await self._client.request("PATCH", WEBHOOKS.path(name=WEBHOOKS_NAME), patch)
        log.info("published the webhooks' CA bundle")

    def _serve(self, identity: Identity, hosts: set[str]) -> float:
        if self._trusted[0] != identity.certificate:
            self._trusted = (identity.certificate, time.monotonic())
        waited = time.monotonic() - self._trusted[1]
        if self._served.certificate != identity.certificate:
            still_good = self._served.serves(hosts, self._client.clock.now())
            if still_good and waited < _RENEWAL_NOTICE_SECONDS:
                return _RENEWAL_NOTICE_SECONDS - waited
            # The ssl module reads keys from files only.
            with tempfile.NamedTemporaryFile(buffering=0) as file:
                file.write(identity.certificate + b"\n" + identity.key)
                self.context.load_cert_chain(file.name)
            self._served = identity
            log.info("serving a new certificate", extra={"hosts": sorted(hosts)})
        self.ready |= waited >= _FIRST_NOTICE_SECONDS
        return _RECHECK_SECONDS if self.ready else _FIRST_NOTICE_SECONDS - waited


def _host(target: Json) -> str:
    if service := target.get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return str(urlsplit(target["url"]).hostname)
