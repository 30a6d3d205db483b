"""The keeper against an API server on paper. The integration tests show it against a real one."""

import asyncio
import json
import logging
import ssl
from base64 import b64decode, b64encode
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from gpuhold.admission import tls
from gpuhold.admission.certificates import LIFETIME, RENEW_BEFORE, Identity, issue
from gpuhold.kube.backoff import Backoff
from gpuhold.kube.client import Page
from gpuhold.kube.clock import Clock
from gpuhold.kube.errors import ApiError, UnreachableError

SETTINGS = "/apis/gpu.cozystack.io/v1alpha1/gpusettings/cluster"
SECRET = "/api/v1/namespaces/system/secrets/gpu-binder-webhook-tls"
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/gpuhold"
HOSTS = ["webhook.system.svc", "binder.example.com"]
TARGETS = [{"service": {"name": "webhook", "namespace": "system"}}, {"url": "https://binder.example.com:8443/pods"}]
KEYS = ("tls.crt", "tls.key", "ca.crt")


class PaperApi:
    """Stands in for the client. `faults` are raised by the next requests; None lets one through."""

    def __init__(self):
        self.objects, self.writes, self.managers, self.faults = {}, [], [], []
        self._watches = {SECRET: [], WEBHOOKS: [], SETTINGS: []}
        self._version = 0
        self.clock = Clock()
        self.put(WEBHOOKS, {"webhooks": [{"clientConfig": dict(target)} for target in TARGETS]})

    def put(self, path, body):
        self._version += 1
        self.objects[path] = body | {"metadata": body.get("metadata", {}) | {"resourceVersion": str(self._version)}}
        for watch in self._watches[path]:
            watch.put_nowait({"type": "MODIFIED", "object": self.objects[path]})

    def store(self, identity):
        self.put(SECRET, {"data": {key: b64encode(value).decode() for key, value in zip(KEYS, identity, strict=True)}})

    @property
    def identity(self):
        return Identity(*(b64decode(self.objects[SECRET]["data"][key]) for key in KEYS))

    @property
    def bundles(self):
        return [b64decode(each["clientConfig"].get("caBundle", "")) for each in self.objects[WEBHOOKS]["webhooks"]]

    async def request(self, method, path, body=None):
        await asyncio.sleep(0)
        if self.faults and (fault := self.faults.pop(0)):
            raise fault
        if path not in self.objects:
            raise ApiError(404, "not found")
        if method != "GET":
            assert (method, body["metadata"]) == ("PATCH", {"resourceVersion": self.version_of(path)})
            self.writes.append(path)
            self.put(path, self.objects[path] | deepcopy(body))
        return json.dumps(self.objects[path]).encode()

    async def apply(self, path, body, manager):
        assert path not in self.objects
        self.writes.append(path)
        self.managers.append(manager)
        self.put(path, body)

    async def pages(self, path, query):
        yield Page(iter(()), "1")

    async def lines(self, path, query, *, seconds):
        news = asyncio.Queue()
        self._watches[f"{path}/{query['fieldSelector'].removeprefix('metadata.name=')}"].append(news)
        while True:
            yield json.dumps(await news.get()).encode()

    def version_of(self, path):
        return self.objects[path]["metadata"]["resourceVersion"]


@pytest.fixture
def api():
    return PaperApi()


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The keeper's clock, which moves only when a test moves it. Retries come at once."""
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(tls, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(tls, "Backoff", lambda: Backoff(first=0))
    return clock


async def settle():
    """Nothing here does I/O, so turns of the event loop are all that the keeper needs."""
    for _ in range(100):
        await asyncio.sleep(0)


async def look_again(api):
    api.put(WEBHOOKS, api.objects[WEBHOOKS])
    await settle()


@asynccontextmanager
async def running(api):
    keeper = tls.CertificateKeeper(api, "system")
    task = asyncio.create_task(keeper.run())
    try:
        await settle()
        yield keeper
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def served(keeper, bundle, host=HOSTS[0]):
    """The certificate that a client gets which trusts this bundle."""
    to_client, to_server = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = ssl.create_default_context(cadata=bundle.decode()).wrap_bio(to_client, to_server, server_hostname=host)
    server = keeper.context.wrap_bio(to_server, to_client, server_side=True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return ssl.DER_cert_to_PEM_cert(client.getpeercert(binary_form=True)).encode()


def warnings(caplog):
    return [record for record in caplog.records if record.levelno >= logging.WARNING]


async def test_the_first_replica_stores_a_certificate_for_every_address_and_has_it_trusted(api):
    async with running(api) as keeper:
        assert api.writes == [SECRET, WEBHOOKS]
        assert api.bundles == [api.identity.bundle] * 2
        assert [served(keeper, api.identity.bundle, host) for host in HOSTS] == [api.identity.certificate] * 2
    secret = api.objects[SECRET]
    assert (secret["apiVersion"], secret["kind"], secret["type"]) == ("v1", "Secret", "kubernetes.io/tls")
    assert secret["metadata"]["name"] == "gpu-binder-webhook-tls"
    assert secret["metadata"]["labels"] == {"app.kubernetes.io/part-of": "gpuhold"}


async def test_a_second_replica_serves_the_same_certificate_and_writes_nothing(api):
    async with running(api), running(api) as second:
        assert served(second, api.bundles[0]) == api.identity.certificate
        assert api.writes == [SECRET, WEBHOOKS]


async def test_replicas_that_both_find_no_secret_apply_as_different_managers_so_that_one_conflicts():
    one, other = PaperApi(), PaperApi()
    async with running(one), running(other):
        assert len({*one.managers, *other.managers}) == 2


async def test_a_replica_is_ready_once_the_api_server_has_had_time_to_notice_and_stays_so(api, clock):
    async with running(api) as keeper:
        assert keeper.ready is False
        clock.now += 0.5
        await look_again(api)
        assert keeper.ready
        api.put(WEBHOOKS, {"webhooks": [{"clientConfig": {"url": "https://new.example.com"}}]})
        await settle()
        assert keeper.ready


async def test_a_replica_becomes_ready_without_any_news(api, clock, monkeypatch):
    monkeypatch.setattr(tls, "_FIRST_NOTICE_SECONDS", 0.01)
    async with running(api) as keeper:
        clock.now += 1
        async with asyncio.timeout(30):
            while not keeper.ready:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        assert served(keeper, api.bundles[0]) == api.identity.certificate


async def test_a_renewed_certificate_is_served_only_after_it_has_been_trusted_for_a_while(api, clock):
    async with running(api) as keeper:
        old = api.identity
        api.store(issue(HOSTS, datetime.now(UTC) - LIFETIME + RENEW_BEFORE / 2))
        await settle()
        clock.now += 4.5
        await look_again(api)
        assert api.identity.certificate != old.certificate
        assert served(keeper, api.bundles[0]) == old.certificate
        clock.now += 0.5
        await look_again(api)
        assert served(keeper, api.bundles[0]) == api.identity.certificate


async def test_a_certificate_for_a_new_address_is_served_at_once(api):
    async with running(api) as keeper:
        api.put(WEBHOOKS, {"webhooks": [{"clientConfig": {"url": "https://new.example.com"}}]})
        await settle()
        assert served(keeper, api.bundles[0], "new.example.com") == api.identity.certificate


async def test_a_bundle_that_one_webhook_lost_is_put_back(api):
    async with running(api):
        identity = api.identity
        del api.objects[WEBHOOKS]["webhooks"][1]["clientConfig"]["caBundle"]
        await look_again(api)
        assert (api.identity, api.bundles) == (identity, [identity.bundle] * 2)


async def test_an_empty_secret_is_filled(api):
    api.put(SECRET, {})
    async with running(api):
        assert api.identity.serves(HOSTS, datetime.now(UTC))


@pytest.mark.parametrize("objects", [{}, {WEBHOOKS: {"webhooks": []}}], ids=["missing", "empty"])
async def test_without_webhooks_it_says_how_to_install_them_and_waits(api, caplog, objects):
    configuration, api.objects = api.objects[WEBHOOKS], dict(objects)
    async with running(api) as keeper:
        assert (api.writes, keeper.ready) == ([], False)
        assert warnings(caplog)[0].message == (
            "there is no MutatingWebhookConfiguration gpuhold. Run 'ansible-playbook gpuhold.k8s.install', "
            "in external mode with binder_webhook_url, or pass --webhook-bind-address=0."
        )
        api.put(WEBHOOKS, configuration)
        await settle()
        assert api.writes == [SECRET, WEBHOOKS]


async def test_a_failure_is_retried_and_logged_once_for_each_spell(api, caplog):
    api.faults = [UnreachableError("no answer")] * 3 + [ApiError(403, "forbidden")]
    async with running(api):
        assert api.writes == [SECRET, WEBHOOKS]
        api.faults = [ApiError(403, "forbidden")]
        await look_again(api)
    assert [each.error for each in warnings(caplog)] == ["no answer", "forbidden (HTTP 403)", "forbidden (HTTP 403)"]
    assert {each.message for each in warnings(caplog)} == {"cannot keep the webhooks' certificate; trying again"}


async def test_a_race_lost_to_another_replica_is_retried_in_silence(api, caplog):
    api.faults = [None, None, ApiError(409, "conflict")]
    async with running(api):
        assert (api.bundles, warnings(caplog)) == ([api.identity.bundle] * 2, [])


async def test_each_change_is_logged_once(api, caplog):
    caplog.set_level(logging.INFO, tls.__name__)
    async with running(api):
        await look_again(api)
    assert caplog.messages == [
        "stored the webhooks' certificate",
        "published the webhooks' CA bundle",
        "serving a new certificate",
    ]
    assert caplog.records[-1].hosts == sorted(HOSTS)
