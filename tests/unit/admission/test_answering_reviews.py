import asyncio
import io
import json
from base64 import b64decode

import pytest
from aiohttp.test_utils import TestClient, TestServer
from prometheus_client import REGISTRY

from gpuhold.admission import server
from gpuhold.admission.review import json_patch
from lab.objects import gpu_budget, gpu_claim, namespace, pod
from lab.vms import consumer, vmi


@pytest.fixture
def ready():
    return [True]


@pytest.fixture
async def client(cluster, ready):
    async with TestClient(
        TestServer(server.webhooks(cluster.view, cluster.config, lambda: ready[0], cluster.clock))
    ) as connected:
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
        {"op": "replace", "path": "/m/c~0", "value": 4},
        {"op": "replace", "path": "/l", "value": [1, 2]},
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


async def test_an_answer_is_an_admission_review_with_its_patch_and_warnings(client):
    answer = await (await client.post("/claims", json=review(gpu_claim("c", "l40s", 3, wait=True)))).json()
    response = answer.pop("response")
    assert answer == {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    assert (response["allowed"], response["patchType"]) == (True, "JSONPatch")
    assert [each.partition(":")[0] for each in response["warnings"]] == ["queued claim c (Capacity)"]


async def test_an_object_that_needs_no_change_gets_no_patch(client):
    assert await ask(client, "/claims", gpu_claim("c", "l40s", 0)) == {"uid": "42", "allowed": True, "warnings": []}


async def test_a_denial_carries_its_reason_and_message(client):
    refused = (await ask(client, "/pods", pod("p", **consumer(["train"]), nodeName="gpu-1")))["status"]
    assert (refused["reason"], "remove spec.nodeName" in refused["message"]) == ("Forbidden", True)
    malformed = (await ask(client, "/pods", None))["status"]
    assert (malformed["reason"], "the object is malformed" in malformed["message"]) == ("BadRequest", True)


async def test_an_admission_that_news_cannot_change_does_not_wait(client, monkeypatch):
    monkeypatch.setattr(server, "CACHE_LAG_SECONDS", 3600)
    assert (await asyncio.wait_for(ask(client, "/vmis", vmi("v", ["train"])), 30))["allowed"]


async def test_an_order_in_a_new_namespace_waits_until_the_namespace_is_seen(cluster, client, monkeypatch):
    monkeypatch.setattr(server, "CACHE_LAG_SECONDS", 60)
    asyncio.get_running_loop().call_later(0.1, cluster.add, namespace("new"))
    body = review(gpu_claim("c", "l40s", namespace="new"))
    body["request"]["namespace"] = "new"
    answer = await (await client.post("/claims", json=body)).json()
    assert (answer["response"]["allowed"], bool(cluster.find("Namespace", "new"))) == (True, True)


async def test_a_review_that_holds_the_largest_object_twice_is_read(client):
    body = review(gpu_claim("c", "l40s")) | {"padding": "x" * (6 << 20)}
    assert (await client.post("/claims", data=io.BytesIO(json.dumps(body).encode()))).status == 200


async def test_a_pod_without_metadata_is_told_what_it_lacks(client):
    status = (await ask(client, "/pods", {"spec": {}}))["status"]
    assert (status["code"], status["message"].startswith("label gpu.cozystack.io/claim-reference is")) == (403, True)


async def test_an_unnamed_user_cannot_make_a_launcher(client):
    body = pod("p", **consumer(["train"]))
    body["metadata"]["labels"]["kubevirt.io"] = "virt-launcher"
    assert (await ask(client, "/pods", body))["status"]["message"].startswith("only KubeVirt")


async def test_an_order_that_names_no_namespace_is_judged_in_that_of_the_request(cluster, client, monkeypatch):
    monkeypatch.setattr(server, "CACHE_LAG_SECONDS", 0)
    cluster.add(gpu_budget("small", {"l40s": 2}, {"plan": "trial"}))
    cluster.patch("Namespace", "default", {"metadata": {"labels": {"plan": "trial"}}})
    assert "(Budget)" in (await ask(client, "/claims", gpu_claim("c", "l40s", namespace="")))["status"]["message"]
    assert (await ask(client, "/claims", gpu_claim("train", "l40s", 3, namespace="")))["allowed"]


async def test_each_refusal_is_counted_once_by_its_reason_unless_it_is_a_dry_run(client, monkeypatch):
    def counts():
        reasons = ("Capacity", "ClaimMissing", "Invalid")
        return [REGISTRY.get_sample_value("gpuhold_refusals_total", {"reason": each}) for each in reasons]

    # Long enough for the webhook to be asked more than once.
    monkeypatch.setattr(server, "CACHE_LAG_SECONDS", 0.02)
    before, large = counts(), gpu_claim("large", "l40s", 3)
    await ask(client, "/claims", large)
    await ask(client, "/claims", gpu_claim("queued", "l40s", 3, wait=True))
    await client.post("/claims", json={"request": review(large)["request"] | {"dryRun": True}})
    await ask(client, "/pods", pod("p", **consumer(["typo"])))
    await ask(client, "/pods", pod("p", **consumer([])))
    assert counts() == [each + 1 for each in before]
