"""kubectl gpu against the real binder, as an administrator and as a tenant. Each test has a class of its own."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import yaml

from lab.ansible import SCRIPTS
from lab.binaries import binary
from lab.objects import API_VERSION, condition, gpu_claim, gpu_class, namespace, node, pod
from lab.plugin import Plugin, run
from lab.process import Process, isolated_environment
from lab.vms import consumer
from lab.waiting import eventually

pytestmark = pytest.mark.usefixtures("binder")


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True}


@pytest.fixture(scope="module")
def admin(control_plane):
    return Plugin(control_plane.kubeconfig)


@pytest.fixture
def shop(api, control_plane):
    """Nodes with so many units, their class, and a namespace with its tenant, all under one name."""

    def build(name, *sizes, **offer):
        resource = f"example.com/{name}"
        for number, size in enumerate(sizes, 1):
            api.create(node(f"{name}-{number}", {resource: size}))
            api.create({"apiVersion": API_VERSION, "kind": "GPUNode", "metadata": {"name": f"{name}-{number}"}})
        api.create(gpu_class(name, resource, **offer))
        api.create(namespace(name))
        grant = control_plane.kubectl(
            "create", "rolebinding", name, "-n", name, "--clusterrole=gpuhold:claim-editor", f"--user={name}"
        )
        assert grant.returncode == 0, grant.stderr
        kubeconfig = control_plane.kubeconfig_for(name)
        config = yaml.safe_load(kubeconfig.read_text())
        config["contexts"][0]["context"]["namespace"] = name
        kubeconfig.write_text(yaml.safe_dump(config))
        tenant = Plugin(kubeconfig)
        eventually(lambda: tenant("claims").status == 0)
        api.wait_for("GPUClass", name, lambda found: found["status"]["free"] == sum(sizes))

        def hold(claim, count, *, used_by=None):
            assert tenant(f"claim {claim} --class {name} --count {count} --timeout 60s").status == 0
            if used_by:
                api.create(pod(used_by, namespace=name, **consumer([claim])))
                api.wait_for("Pod", used_by, lambda found: found["spec"]["nodeName"], name)

        def queue(claim, count):
            api.create(gpu_claim(claim, name, count, namespace=name, wait=True))
            api.wait_for("GPUClaim", claim, lambda found: condition(found, "Waiting"), name)

        return SimpleNamespace(tenant=tenant, resource=resource, hold=hold, queue=queue)

    return build


def test_doctor_passes_a_sound_cluster_then_finds_a_stopped_binder(api, admin, binder, shop):
    shop("sound", 2)

    def levels():
        return {each["check"]: each["level"] for each in admin.json("doctor")["findings"]}

    eventually(lambda: levels()["webhooks"] == "ok")
    result = admin("doctor")
    assert (result.status, result.rows[-1]) == (0, "0 faults, 0 warnings."), result.out
    assert "Lease gpuhold-system/gpu-binder" in result.out
    assert api.list("Pod", "default") == []
    try:
        binder.terminate()
        result = admin("doctor")
    finally:
        binder.restart()
    assert result.status == 1
    assert [row.split()[1] for row in result.rows if row.startswith("fault")] == ["leader", "webhooks"]
    assert ("connection refused" in result.out, result.out.count("Fix: ")) == (True, 2)


def test_a_tenant_orders_uses_and_releases(api, admin, shop):
    tenant = shop("basic", 4, 2, maxCount=3, memory="48Gi", displayName="[bold]Basic\x1b[2J").tenant
    assert "basic passthrough 6 3 48Gi [bold]Basic?[2J -" in tenant("classes").rows
    assert tenant.json("classes") == admin.json("classes")
    assert (tenant("claims").out, tenant("claims").err) == ("", "There are no claims in namespace basic.\n")

    for _ in range(2):
        ordered = tenant("claim Train --class BASIC --count 3 --timeout 60s")
        assert (ordered.status, ordered.out) == (0, "Claim train holds 3 units of class basic on node basic-1.\n")
    assert "is for 3 units of class basic and cannot change" in tenant("claim train --class basic").error
    assert "no class bsic. The catalog has: basic" in tenant("claim more --class bsic --wait").error
    assert "maxCount of 3" in tenant("claim more --class basic --count 4 --wait").error
    refusal = tenant("claim more --class basic --count 3").error
    assert ("no node has room" in refusal, "--wait" in refusal, "webhook" in refusal) == (True, True, False), refusal

    api.create(pod("trainer", namespace="basic", **consumer(["train"])))
    api.wait_for("Pod", "trainer", lambda found: found["spec"]["nodeName"], "basic")
    assert tenant("claims").rows[1].startswith("train basic 3 Attached basic-1 pod/trainer - ")
    assert any(row.startswith("basic train basic 3 ") for row in admin("claims -A").rows)
    assert yaml.safe_load(tenant("claims -o yaml").out) == admin.json("claims -n basic")

    assert "when pod/trainer has ended, and is billed until then" in tenant("release train").out
    assert "stop pod/trainer" in tenant("explain train").out
    assert "still being released" in tenant("claim train --class basic --count 3").error
    api.delete("Pod", "trainer", "basic", gracePeriodSeconds=0)
    api.wait_gone("GPUClaim", "train", "basic")
    assert "There is no claim train in namespace basic" in tenant("release train").error
    (record,) = api.list("GPUUsageRecord", fields="spec.namespace=basic")
    assert (record["spec"]["claim"], record["spec"]["count"]) == ("train", 3)


def test_claim_wait_queues_and_returns_when_the_gpus_are_held(admin, shop):
    line = shop("line", 2)
    line.hold("first", 2)
    late = line.tenant("claim second --class line --timeout 1s")
    assert (late.status, "Timed out" in late.err, "kubectl gpu release second" in late.err) == (1, True, True)

    # A background job ignores SIGINT, and its children inherit that.
    command = ["env", "--default-signal=INT", SCRIPTS / "kubectl-gpu", "claim", "second", "--class=line", "--wait"]
    log = line.tenant.kubeconfig.with_suffix(".log")
    waiter = Process(command, log, {"KUBECONFIG": str(line.tenant.kubeconfig)})
    try:
        waiter.start()
        waiter.wait_until(lambda: "Waiting (Capacity)" in log.read_text(), "it said why it waits")
        os.kill(waiter.pid, signal.SIGINT)
        assert (waiter.wait(), "The order stands" in log.read_text()) == (130, True)
        waiter.start()
        waiter.wait_until(lambda: log.read_text().count("Waiting") == 2, "it waited again")
        assert admin("release line/first --timeout 60s").out == "Claim first is released.\n"
        assert (waiter.wait(), "Claim second holds 1 unit" in log.read_text()) == (0, True)
    finally:
        waiter.kill()


def test_explain_shows_an_administrator_budgets_and_nodes_and_a_tenant_neither(api, admin, shop):
    why = shop("why", 4, 4, 2)
    spec = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "why"}}, "limits": {"total": 8}}
    api.create({"apiVersion": API_VERSION, "kind": "GPUBudget", "metadata": {"name": "cap"}, "spec": spec})
    why.hold("held", 3)
    api.patch("Node", "why-2", {"spec": {"unschedulable": True}})
    api.wait_for("GPUClass", "why", lambda found: found["status"]["free"] == 3)
    why.queue("big", 4)
    api.wait_for("GPUClass", "why", lambda found: found["status"]["queue"])

    rows = admin("explain big -A").rows
    assert "Fix: run 'kubectl uncordon why-2'" in rows
    assert "GPUBudget/cap total 3 8 fits" in rows
    assert rows[-3:] == ["why-2 4 cordoned", "why-3 2 has only 2 of why in all", "why-1 1 3 short of why (3 held)"]
    own = why.tenant("explain big")
    assert "Waits: Capacity: no node has room for 4 units" in own.rows[2]
    assert own.rows[3:6] == [
        "Class: 3 units free; the largest order that fits now is 2",
        "Line: place 1 of 1",
        "Fix: release it and order 2 or fewer",
    ]
    assert (own.status, "why-" in own.out, "nodes" in why.tenant.json("explain big")) == (0, False, False)
    assert "State: Bound on node why-1, idle; held and billed since" in why.tenant("explain held").rows[1]

    api.patch("Node", "why-2", {"spec": {"unschedulable": None}})
    api.wait_for_phase("GPUClaim", "big", "Bound", "why")
    why.queue("extra", 2)
    assert admin.json("explain why/extra")["fixes"][0] == "raise total in GPUBudget/cap to 9"


def test_nodes_shows_running_idle_raw_free_and_lost_units_and_the_cards(api, admin, shop):
    rack = shop("rack", 8)
    rack.hold("busy", 2, used_by="worker")
    rack.hold("spare", 1)
    api.create(pod("old", {rack.resource: 1}, namespace="rack", nodeName="rack-1"))
    card = {"pciAddress": "0000:41:00.0", "model": "L40S", "function": "whole", "driver": "vfio-pci", "allocatable": 1}
    card |= {"healthy": True, "usedBy": {"namespace": "rack", "pod": "worker"}}
    degraded = {"resourceName": rack.resource, "usable": 7, "missing": ["0000:42:00.0"]}
    api.patch_status("GPUNode", "rack-1", {"devices": [card], "degraded": [degraded]})

    assert "rack-1 Ready rack ##=r...x 2 1 1 3 1" in admin("nodes").rows
    one = admin("nodes node/rack-1")
    assert "0000:41:00.0 L40S whole vfio-pci 1 healthy rack/worker" in one.rows
    assert ("rack spare rack 1 Bound" in " ".join(one.rows), "gone: 0000:42:00.0" in one.out) == (True, True)
    assert admin.json("nodes rack-1")["devices"] == [card]
    assert "There is no node rack-9" in admin("nodes rack-9").error


def test_nodes_shows_what_is_earmarked_and_for_whom(api, admin, shop):
    aside = shop("aside", 4, earmarkAfter="1s")
    aside.hold("first", 3)
    aside.queue("large", 4)
    api.wait_for("GPUClaim", "large", lambda found: found["status"]["earmarks"], "aside")

    header, row, *details = admin("nodes aside-1").rows
    assert (header.split()[-2:], row.split()[-2:]) == (["EARMARKED", "AWAITED"], ["1", "3"])
    assert "aside/large Collecting 4 1" in details


def test_drain_preview_writes_nothing_and_the_binder_then_does_the_same(api, admin, control_plane, shop):
    pool = shop("pool", 8)
    pool.hold("idle", 2)
    pool.hold("large", 4)
    pool.hold("busy", 1, used_by="worker")
    api.create(node("pool-2", {pool.resource: 2}))
    api.create(node("pool-3", {pool.resource: 3}))

    written = len(control_plane.writes("admin"))
    assert admin("drain-preview pool-1").rows[1:] == [
        "pool/busy pool 1 pool-1 moves to pool-3 once pod/worker has stopped",
        "pool/idle pool 2 pool-1 moves to pool-2",
        "pool/large pool 4 pool-1 waits there (Cordoned): no other node can take it",
        "",
        "NAMESPACE RUNNING NODE UNITS CLAIMS",
        "pool pod/worker pool-1 1 busy",
        "",
        "Draining pool-1: 2 claims would move, 1 claim would wait, 1 GPU workload would be evicted.",
    ]
    fates = admin.json("drain-preview pool-1")["claims"]
    assert len(control_plane.writes("admin")) == written

    api.patch("Node", "pool-1", {"spec": {"unschedulable": True}})
    api.wait_for("GPUClaim", "large", lambda found: condition(found, "Waiting"), "pool")
    api.delete("Pod", "worker", "pool", gracePeriodSeconds=0)

    def agrees():
        claims = api.list("GPUClaim", "pool")
        done = [(each["status"]["nodeName"], condition(each, "Waiting").get("reason")) for each in claims]
        assert done == [(each["to"] or "pool-1", each["reason"]) for each in fates]
        return True

    eventually(agrees)


def test_usage_sums_records_over_pages_and_a_live_hold(api, admin, shop):
    def record(number, owner="gone", since="2020-01-31T23:00:00Z"):
        spec = {"namespace": owner, "claim": f"c{number % 2}", "claimUID": "u", "className": "l40s", "count": 2}
        spec |= {"from": since, "until": "2020-02-01T00:30:00Z"}
        api.create(
            {"apiVersion": API_VERSION, "kind": "GPUUsageRecord", "metadata": {"name": f"u-{number}"}, "spec": spec}
        )

    with ThreadPoolExecutor(4) as workers:
        list(workers.map(record, range(502)))
    record(502, "=cmd()")
    assert admin("usage --month 2020-01").rows == ["NAMESPACE CLASS GPU-HOURS", "=cmd() l40s 2.00", "gone l40s 1004.00"]
    assert admin("usage --from 2020-02 --to 2020-02-02 --by claim -o csv").rows[:3] == [
        "namespace,claim,gpu_hours,from,to",
        "'=cmd(),c0,1.000000,2020-02-01T00:00:00Z,2020-02-02T00:00:00Z",
        "gone,c0,251.000000,2020-02-01T00:00:00Z,2020-02-02T00:00:00Z",
    ]
    assert admin.json("usage --from 2020-01 --by class -n gone")["items"] == [{"class": "l40s", "gpuHours": 1506}]

    shop("live", 4).hold("train", 3)
    api.patch_status("GPUClaim", "train", {"heldSince": "2021-03-31T12:00:00Z"}, "live")
    assert admin.json("usage --month 2021-03")["items"] == [{"namespace": "live", "class": "live", "gpuHours": 36}]
    assert admin("release train -n live --timeout 60s").status == 0
    assert admin.json("usage --month 2021-03")["gpuHours"] == 36


def test_each_missing_right_is_one_line(shop):
    tenant = shop("nosy", 1).tenant
    for command, words in {
        "nodes": "You may not list nodes",
        "drain-preview nosy-1": "You may not list nodes",
        "doctor": "Ask an administrator",
        "usage --by claim": "Only administrators may read usage records",
        "usage -n default": "in namespace default",
        "claims -A": "in all namespaces",
        "explain a -n default": "in namespace default",
        "claim a --class nosy -n default": "in namespace default",
        "release default/a": "in namespace default",
    }.items():
        assert words in tenant(command).error


def test_a_viewer_may_not_order_or_release(control_plane, shop):
    shop("glass", 1).hold("a", 1)
    control_plane.kubectl("create", "rolebinding", "v", "-n", "glass", "--clusterrole=gpuhold:claim-viewer", "--user=v")
    viewer = Plugin(control_plane.kubeconfig_for("v"))
    eventually(lambda: viewer("claims -n glass").status == 0)
    for command in ("claim b --class glass", "release a"):
        assert "you may not manage GPUClaims in namespace glass" in viewer(f"{command} -n glass").error


def test_kubectl_finds_the_plugin_and_the_plugin_finds_the_usual_kubeconfig(shop, tmp_path):
    config = yaml.safe_load(shop("home", 1).tenant.kubeconfig.read_text())
    config["contexts"].append({"name": "away", "context": {"cluster": "lab", "user": "lab", "namespace": "away"}})
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(yaml.safe_dump(config))
    environment = isolated_environment(tmp_path) | {"PATH": str(SCRIPTS)}
    done = subprocess.run([binary("kubectl"), "gpu", "claims"], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "There are no claims in namespace home.\n")
    assert "in namespace away" in run("claims", f"--kubeconfig={tmp_path}/.kube/config", "--context=away").error
