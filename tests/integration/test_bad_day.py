"""Playbooks, modules and `kubectl gpu` through a proxy that refuses one request in five. The tests run in order."""

import json
import math
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from chaos.proxy import hang_up
from gpuhold.cli.parser import COMMANDS
from gpuhold_host.api_client import ApiClient, ClusterError
from lab import objects
from lab.ansible import SCRIPTS
from lab.bad_day import ACCOUNT, bad_day, status
from lab.binder import Binder
from lab.hosts import l40s_host
from lab.plugin import Plugin
from lab.process import Process
from lab.waiting import eventually, wait_for

GROUP = "gpu.cozystack.io"
# Each has a test of its own here. Any other command is compared with a good day.
WRITERS = ("claim", "release", "reserve", "extend", "export", "import")


@pytest.fixture(scope="module")
def proxy(control_plane):
    with bad_day(control_plane) as running:
        yield running


@pytest.fixture(scope="module")
def play(ansible, proxy):
    ansible.variables["gpu_kubeconfig"] = proxy.kubeconfig

    def run(name, *flags, check=True, **variables):
        proxy.expired, proxy.refused = False, []
        done = ansible.playbook(f"gpuhold.k8s.{name}", *flags, variables=variables, check=check)
        assert proxy.refused or not check
        return done

    return run


@pytest.fixture(scope="module")
def site(play, proxy, ansible, api, lab_folder, control_plane, webhook_port):
    api.create(objects.node("cpu-only"))
    with l40s_host("vm", lab_folder, api) as host:
        ansible.hosts = {"vm": host.variables}
        play("site", catalog_budgets=[{"name": "all", "namespace_selector": {}, "limits": {"total": 9}}])
        assert (proxy.expired, set(proxy.refused)) == (True, {429, 503})
        with Binder(control_plane, webhook_port=webhook_port) as binder:
            api.wait_for("GPUClass", "l40s", lambda found: found["status"]["free"])
            yield binder


def answer(code, retry_after=None):
    async def handle(*_):
        return status(code, "not now", retry_after)

    return handle


async def drop(_, request):
    return hang_up(request)


async def lose_the_answer(proxy, request):
    await proxy.pass_on(request)
    return status(504, "upstream request timeout")


def is_poll(request):
    return request.method == "GET" and "/gpuclaims" in request.path


@pytest.mark.parametrize("fault", [answer(502), answer(500, "0"), answer(429, "soon"), drop])
def test_both_clients_try_again_after_whatever_passes(site, proxy, fault):
    with proxy.trap(is_poll, fault) as trap:
        assert list(ApiClient(str(proxy.kubeconfig)).items(f"/apis/{GROUP}/v1alpha1/gpuclaims")) == []
        assert trap.sprung_at
    with proxy.trap(is_poll, fault) as trap:
        assert Plugin(proxy.kubeconfig)("claims").status == 0
        assert trap.sprung_at


def test_both_clients_stay_away_for_as_long_as_they_are_told(site, proxy):
    for ask in (ApiClient(str(proxy.kubeconfig)).get, lambda _: Plugin(proxy.kubeconfig).json("claims")):
        refused = []

        async def once(_, request, refused=refused):
            refused.append(request)
            return status(429, "not now", "1")

        with proxy.trap(is_poll, once, 0.9):
            ask(f"/apis/{GROUP}/v1alpha1/gpuclaims")
        assert len(refused) == 1


def test_the_agents_deadline_ends_the_tries(proxy):
    client = ApiClient(str(proxy.kubeconfig))
    client.deadline = time.monotonic() + 1
    tries = []

    async def busy(_, request):
        tries.append(request)
        return status(429, "not now", "60")

    with proxy.trap(lambda _: True, busy, math.inf), pytest.raises(ClusterError, match=r"still busy|Time ran out"):
        client.get("/version")
    assert len(tries) <= 2


def test_a_list_that_is_begun_again_gives_each_object_once(proxy, api):
    proxy.expired = False
    names = [each["metadata"]["name"] for each in ApiClient(str(proxy.kubeconfig)).items("/api/v1/namespaces")]
    assert (proxy.expired, names) == (True, [each["metadata"]["name"] for each in api.list("Namespace")])


def test_a_token_file_that_was_empty_is_read_again(control_plane, proxy, tmp_path):
    config = yaml.safe_load(control_plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"tokenFile": str(tmp_path / "token")}
    (tmp_path / "token").touch()
    client = ApiClient(config)
    with pytest.raises(ClusterError, match="token file is not empty"):
        client.get("/api/v1/namespaces/default")
    (tmp_path / "token").write_text(control_plane.token("default", ACCOUNT))
    assert client.get("/api/v1/namespaces/default")


def test_every_command_gives_what_it_gives_on_a_good_day(site, proxy, api, control_plane):
    good, bad = Plugin(control_plane.kubeconfig), Plugin(proxy.kubeconfig)
    for number in range(3):
        spec = {"namespace": "gone", "claim": "c", "claimUID": "u", "className": "l40s", "count": 2**number}
        spec |= {"from": "2020-01-01T00:00:00Z", "until": "2020-01-01T01:00:00Z"}
        record = {"apiVersion": objects.API_VERSION, "kind": "GPUUsageRecord", "spec": spec}
        api.create(record | {"metadata": {"name": f"u-{number}"}})
    # The first try of each arrives, and the second meets what it did.
    with proxy.trap(lambda request: request.method == "POST", lose_the_answer):
        assert bad("claim a --class l40s --wait").out.startswith("Claim a holds 1 unit")
    assert bad("claim b --class l40s --wait").status == 0

    readers = {command.name: "" for command in COMMANDS if command.name not in WRITERS}
    readers["calendar"] = f"--from {datetime.now(UTC) + timedelta(days=1):%FT%TZ}"
    readers |= {"explain": "a", "drain-preview": "vm", "usage": "--month 2020-01"}
    readers |= {"maintenance": "vm --end --dry-run"}
    for command in map(" ".join, readers.items()):

        def agrees(command=command):
            proxy.expired = False
            ours, theirs = bad(f"{command} -o json"), good(f"{command} -o json")
            assert ours.out, ours.err
            assert (ours.status, ours.out.replace(proxy.url, control_plane.url)) == (theirs.status, theirs.out)
            return True

        eventually(agrees, 10)  # The binder may still be writing a status.
    proxy.expired = False
    assert (bad.json("usage --month 2020-01")["gpuHours"], proxy.expired) == (7, True)

    with proxy.trap(lambda request: request.method == "DELETE", lose_the_answer):
        assert bad("release b --wait").out == "Claim b is released.\n"


@pytest.fixture
def once(site, proxy):
    """Runs a command whose first write arrives, but is answered with a gateway's timeout."""

    def run(command):
        proxy.expired = False
        with proxy.trap(lambda request: request.method != "GET", lose_the_answer) as trap:
            done = Plugin(proxy.kubeconfig)(command)
        assert (done.status, bool(trap.sprung_at)) == (0, True), done
        return done

    return run


@pytest.mark.slow
def test_a_reservation_is_ordered_once_and_extended_once(once, api):
    once("reserve team --class l40s --until +1h --wait")
    first_end = datetime.fromisoformat(api.get("GPUReservation", "team")["spec"]["endAt"])
    once("extend reservation/team --for 2h")
    (found,) = api.list("GPUReservation")
    assert datetime.fromisoformat(found["spec"]["endAt"]) - first_end == timedelta(hours=2)
    once("release reservation/team --wait")
    assert api.list("GPUReservation") == []


@pytest.mark.slow
def test_an_export_has_each_object_once_and_an_import_brings_back_what_was_lost(once, proxy, api, tmp_path):
    def records():
        return {each["metadata"]["name"]: each["spec"] for each in api.list("GPUUsageRecord")}

    before, proxy.expired = records(), False
    exported = Plugin(proxy.kubeconfig).json(f"export {tmp_path}/all.jsonl")["objects"]
    assert (exported["GPUUsageRecord"], proxy.expired) == (len(before), True)
    api.delete_all("GPUUsageRecord")
    api.delete("GPUBudget", "all")
    once(f"import {tmp_path}/all.jsonl")
    assert (records(), api.get("GPUBudget", "all")["spec"]["limits"]) == (before, {"total": 9})


def test_a_wait_outlasts_failed_polls_and_any_exit_says_that_the_order_stands(site, proxy, api, control_plane):
    log = control_plane.folder / "waiter.log"
    command = [SCRIPTS / "kubectl-gpu", "claim", "big", "--class=l40s", "--count=4", "--wait"]
    waiter = Process(command, log, {"KUBECONFIG": str(proxy.kubeconfig)})

    def start():
        waits = log.read_text().count("Waiting (") if log.exists() else 0
        waiter.start()
        waiter.wait_until(lambda: log.read_text().count("Waiting (") > waits, "it said why it waits")

    def last_words():
        return waiter.wait(), log.read_text().splitlines()[-1]

    stands = "The order stands, and is billed once it is held; 'kubectl gpu release big -n default' withdraws it."
    try:
        start()
        os.kill(waiter.pid, signal.SIGTERM)
        assert last_words() == (143, f"Interrupted. {stands}")
        start()
        with proxy.trap(is_poll, answer(403)):
            code, line = last_words()
        assert (code, line.startswith("error: "), line.endswith(stands)) == (1, True, True)
        start()
        with proxy.trap(is_poll, answer(500)):
            waiter.wait_until(lambda: "Still waiting" in log.read_text(), "a poll failed")
        api.delete("GPUClaim", "a")
        assert (waiter.wait(), "Claim big holds" in log.read_text()) == (0, True)
    finally:
        waiter.kill()


def test_the_inventory_plugin_and_gpu_claim_get_through(site, proxy, ansible, api):
    source = ansible.folder / "bad.gpu_nodes.yml"
    source.write_text(json.dumps({"plugin": "gpuhold.k8s.gpu_nodes", "kubeconfig": str(proxy.kubeconfig)}))
    order = {"name": "next", "namespace": "default", "class_name": "l40s", "queue": True, "wait": True}
    arguments = json.dumps(order | {"kubeconfig": str(proxy.kubeconfig)})
    proxy.expired = False
    with ThreadPoolExecutor(1) as pool:
        claiming = pool.submit(
            ansible.run, "ansible", "localhost", "-i", str(source), "-m", "gpuhold.k8s.gpu_claim", "-a", arguments
        )
        wait_for(lambda: claiming.done() or api.find("GPUClaim", "next"), "the order")
        with proxy.trap(is_poll, answer(500)) as trap:
            wait_for(lambda: claiming.done() or trap.sprung_at, "a poll")
        api.delete("GPUClaim", "big")
        run = claiming.result()
    assert (run.result["phase"], proxy.expired, "WARNING" in run.output) == ("Bound", True, False), run.output


def test_offboard_gets_through(site, play, api):
    api.delete("GPUClaim", "next")
    api.wait_gone("GPUClaim", "next")
    play("offboard", "--limit=all")
    assert api.list("GPUNode") == []


def test_install_is_refused_after_half_a_purge_and_the_next_purge_finishes(site, play, proxy, api):
    api.create(objects.gpu_claim("next", "l40s", wait=True))
    site.kill()

    def is_finalizer_patch(request):
        return request.method == "PATCH" and "/gpuclaims/" in request.path

    with proxy.trap(is_finalizer_patch, answer(403), math.inf):
        assert play("uninstall", check=False, gpu_purge=True, binder_wait_timeout=1).returncode
    assert len(api.list("GPUUsageRecord")) >= 3
    refused = play("install", check=False)
    assert refused.returncode
    assert f"gpuclaims.{GROUP}" in refused.output
    assert "gpuhold.k8s.uninstall -e gpu_purge=true" in refused.output

    async def after_another_write(proxy, request):
        api.patch("GPUClaim", "next", {"metadata": {"labels": {"written": str(time.monotonic_ns())}}})
        return await proxy.pass_on(request)

    # No controller here would empty the namespace.
    api.patch("Namespace", "gpuhold-system", {"metadata": {"labels": {"app.kubernetes.io/part-of": None}}})
    with proxy.trap(is_finalizer_patch, after_another_write, math.inf):
        play("uninstall", gpu_purge=True, binder_wait_timeout=30)
    assert api.list("CustomResourceDefinition") == []
