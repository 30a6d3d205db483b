"""No tenant's reviews may cost the binder, or other tenants, more than a turn."""

import asyncio
import cProfile
import json
from base64 import b64decode
from itertools import count

import pytest
from aiohttp.test_utils import TestClient, TestServer
from msgspec import Raw

from gpuhold.admission import reading, server
from gpuhold.admission.reading import MAX_CONTAINERS, MAX_VALUES, read_object
from gpuhold.admission.review import DeniedError
from gpuhold.admission.turns import Turns
from lab.objects import gpu_claim, pod
from lab.vms import consumer, vmi

ENV = [{"name": f"V{number}", "value": "x"} for number in range(MAX_VALUES)]


@pytest.fixture
async def ask(cluster):
    async with TestClient(
        TestServer(server.webhooks(cluster.view, cluster.config, lambda: True, cluster.clock))
    ) as client:

        async def post(path, body, namespace="default"):
            review = {"request": {"uid": "42", "namespace": namespace, "object": body}}
            return (await (await client.post(path, json=review)).json())["response"]

        yield post


def read(body):
    return read_object(Raw(json.dumps(body).encode()))


async def test_a_long_line_delays_another_by_one_job_and_other_tasks_run_in_between():
    turns, done = Turns(clock=count(step=0.005).__next__), []

    async def bystander():
        while not done:  # noqa: ASYNC110 (it stands for work that is always ready)
            await asyncio.sleep(0)
        done.append("bystander")

    jobs = [turns.run(line, lambda line=line: done.append(line)) for line in ["flood"] * 5 + ["other"]]
    await asyncio.gather(*jobs, bystander())
    assert done == ["flood", "bystander", "other", *["flood"] * 4]


async def test_a_job_that_fails_or_is_given_up_stops_no_other():
    turns, done = Turns(), []
    jobs = [lambda: 1 / 0, lambda: done.append("given up"), lambda: "fine"]
    failing, given_up, last = (asyncio.create_task(turns.run("line", job)) for job in jobs)
    await asyncio.sleep(0)
    given_up.cancel()
    assert (await last, done, type(failing.exception())) == ("fine", [], ZeroDivisionError)


def test_what_no_webhook_reads_is_not_decoded():
    sidecar = {"name": "s", "restartPolicy": "Always", "resources": {"limits": {"cpu": "1"}}}
    body = pod("p", containers=[{"name": "a", "env": ENV}], initContainers=[sidecar | {"env": ENV}])
    found = read(body | {"metadata": body["metadata"] | {"managedFields": ENV}})
    assert found == pod("p", containers=[{"name": "a"}], initContainers=[sidecar])


async def test_a_try_at_a_large_pod_whose_claim_is_missing_costs_what_a_small_one_does(ask, monkeypatch):
    async def calls_for(env):
        body = pod("p", **consumer(["missing"]), containers=[{"name": "a", "env": env}])
        with cProfile.Profile(builtins=False, subcalls=False) as profile:
            assert "claim missing does not exist" in (await ask("/pods", body))["status"]["message"]
        return sum(each.callcount for each in profile.getstats())

    monkeypatch.setattr(server, "CACHE_LAG_SECONDS", 0)
    await calls_for([])  # Opens the connection.
    assert await calls_for(ENV[:1000]) <= 2 * await calls_for([])


async def test_a_patch_never_replaces_a_container_that_was_cut_down(ask):
    response = await ask("/pods", pod("p", **consumer(["train"]), containers=[{"name": "a", "env": ENV}]))
    paths = [each["path"] for each in json.loads(b64decode(response["patch"]))]
    assert [path for path in paths if "containers" in path] == ["/spec/containers/0/resources"]


@pytest.mark.parametrize(
    ("path", "body", "limit"),
    [
        ("/pods", pod("p", **consumer(["train"]), volumes=ENV), MAX_VALUES),
        ("/pods", pod("p", **consumer(["train"]), containers=[{}] * (MAX_CONTAINERS + 1)), MAX_CONTAINERS),
        ("/vmis", vmi("v", ["train"], networks=[{}] * MAX_VALUES), MAX_VALUES),
        ("/claims", gpu_claim("c", "l40s", nodeSelector=dict.fromkeys(map(str, range(MAX_VALUES)), "")), MAX_VALUES),
    ],
    ids=["pod", "containers", "vmi", "claim"],
)
async def test_an_object_too_large_to_check_in_one_turn_is_told_the_limit(ask, path, body, limit):
    assert f" {limit} " in (await ask(path, body))["status"]["message"]


@pytest.mark.parametrize("text", ['{"a":[1,2]},' * 20, "," * 50 + "\\", '\\",' * 50, '"' * 99])
def test_text_counts_as_one_value_whatever_is_in_it(monkeypatch, text):
    monkeypatch.setattr(reading, "MAX_VALUES", 10)
    assert read({"list": [text] * 9}) == {"list": [text] * 9}
    for too_many in (10, 100):
        with pytest.raises(DeniedError):
            read({"list": [text] * too_many})


async def test_only_so_many_reviews_of_a_namespace_wait_for_the_cache(cluster, ask, monkeypatch):
    monkeypatch.setattr(server, "CACHE_LAG_SECONDS", 3600)
    monkeypatch.setattr(server, "MAX_WAITING_REVIEWS", 1)
    reviews = [asyncio.create_task(ask("/pods", pod("p", **consumer(["late"])))) for _ in range(2)]
    (refused,), (waiting,) = await asyncio.wait(reviews, timeout=30, return_when=asyncio.FIRST_COMPLETED)
    cluster.add(gpu_claim("late", "l40s"))
    assert (refused.result()["allowed"], (await waiting)["allowed"]) == (False, True)


async def test_a_namespace_that_uses_up_its_memory_is_refused_alone_and_only_meanwhile(cluster, ask, monkeypatch):
    monkeypatch.setattr(server, "CACHE_LAG_SECONDS", 3600)
    monkeypatch.setattr(server, "MAX_OPEN_BYTES", 15_000)
    body = pod("p", **consumer(["late"]), hostname="x" * 10_000)
    reviews = [asyncio.create_task(ask("/pods", body)) for _ in range(2)]
    (refused,), (waiting,) = await asyncio.wait(reviews, timeout=30, return_when=asyncio.FIRST_COMPLETED)
    assert refused.result()["status"]["code"] == 429
    # A small review that comes and goes leaves the waiting one counted.
    assert (await ask("/claims", gpu_claim("small", "l40s")))["allowed"]
    assert (await asyncio.wait_for(ask("/pods", body), 30))["status"]["code"] == 429
    cluster.add(gpu_claim("late", "l40s", namespace="other"))
    assert (await ask("/pods", body, "other"))["allowed"]
    cluster.add(gpu_claim("late", "l40s"))
    assert [(await waiting)["allowed"], (await ask("/pods", body))["allowed"]] == [True, True]
