import asyncio
import io
import json
from base64 import b64decode

import pytest
from aiohttp.test_utils import TestClient, TestServer

from gpuhold.admission import server
from gpuhold.admission.review import json_patch
from lab.objects import gpu_claim, pod
from lab.vms import consumer, vmi


@pytest.fixture
def ready():
    return [True]


@pytest.fixture
async def client(cluster, ready):
    async with TestClient(TestServer(server.webhooks(cluster.view, cluster.config, lambda: ready[0]))) as connected:
        yield connected


def review(body):
    return {"request": {"uid": "42", "namespace": "default", "object": body}}


async def ask(client, path, body):
    response = (await (await client.post(path, json=review(body))).json())["response"]
    assert response["uid"] == "42"
    return response


def test_a_patch_escapes_keys_and_touches_only_what_differs():
    before, after = {"m": {"a/b": 1, "c~": 2, "same": 3}, "l": [1]}, {"m": {"c~": 4, "same": 3}, "l": [1, 2], "n": {}}
    assert list(json_patch(before, after)) == [
        {"op": "remove", "path": "/m/a~1b"},
        {"op": "add", "path": "/m/c~0", "value": 4},
        {"op": "add", "path": "/l", "value": [1, 2]},
        {"op": "add", "path": "/n", "value": {}},
    ]


async def test_a_claim_that_reaches_the_view_late_is_found(cluster, client, monkeypatch):
    monkeypatch.setattr(server, "CACHE_LAG_SECONDS", 60)
    asyncio.get_running_loop().call_later(0.2, cluster.add, gpu_claim("late", "l40s"))
    assert (await ask(client, "/pods", pod("p", **consumer(["late"]))))["allowed"]


async def test_a_refusal_that_news_cannot_change_does_not_wait(client, monkeypatch):
    monkeypatch.setattr(server, "CACHE_LAG_SECONDS", 3600)
    response = await asyncio.wait_for(ask(client, "/pods", pod("p", **consumer(["train"]), nodeName="gpu-1")), 30)
    assert (response["allowed"], response["status"]["code"]) == (False, 403)


async def test_patience_ends_and_the_address_may_have_a_path(client, monkeypatch):
    monkeypatch.setattr(server, "CACHE_LAG_SECONDS", 0.02)
    assert not (await ask(client, "/pods", pod("p", **consumer(["never"]))))["allowed"]
    response = await ask(client, "/behind/proxy/claims", gpu_claim("c", "l40s", namespace="unseen"))
    assert [each["path"] for each in json.loads(b64decode(response["patch"]))] == ["/metadata/finalizers"]


async def test_nothing_is_decided_from_a_partial_view(client, ready):
    ready[0] = False
    assert (await client.post("/claims", json=review(gpu_claim("c", "l40s")))).status == 503


@pytest.mark.parametrize(
    ("data", "status"),
    [
        *((data, 400) for data in (b"", b"\xff", b"[]", b"{}", b'{"request": null}', b'{"request": {"uid": 1}}')),
        (b'{"request":' + b"[" * 100_000, 400),
        (b" " * (server.MAX_BYTES + 1), 413),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_what_is_no_review_gets_a_plain_refusal(client, data, status):
    reply = await client.post("/pods", data=io.BytesIO(data))
    assert (reply.status, "review" in (await reply.text()).lower()) == (status, True)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/pods", None),
        ("/pods", {"metadata": {"labels": 3}}),
        ("/pods", pod("p", {"nvidia.com/gpu": "lots"}, **consumer(["train"]))),
        ("/pods", pod("p", **consumer(["train"]), containers=["main"])),
        ("/vmis", vmi("v", ["train"], domain="big")),
        ("/vmis", vmi("v", ["train"], domain={"devices": {"gpus": 2}})),
        ("/vmis", vmi("v", ["train"], domain={"devices": {"gpus": [{"name": []}]}})),
    ],
)
async def test_a_malformed_object_is_denied(client, path, body):
    response = await ask(client, path, body)
    assert (response["allowed"], response["status"]["code"]) == (False, 400)
