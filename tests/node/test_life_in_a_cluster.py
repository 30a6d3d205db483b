"""One cluster from its first install on. The tests run in order, each on what the one before left."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from itertools import count

import pytest
import urllib3

from lab import objects
from lab.ansible import CHECKOUT
from lab.api import ApiError
from lab.binder import NAMESPACE, USER
from lab.delays import check_delay, write_times
from lab.hosts import L40S
from lab.waiting import eventually, wait_for
from node import registry, tenant
from node.real_node import NAME
from node.tenant import SLOW, consumer, pods_keep_running, undisturbed, wait_for_shares, wait_running

KEEP_NODE = "karpenter.sh/do-not-disrupt"

pytestmark = [pytest.mark.usefixtures("plugin", "collection", "image_registry"), pytest.mark.timeout(1800)]


def own_pods(api, name):
    pods = api.list("Pod", labels=f"app.kubernetes.io/name={name}")
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def order(api, name):
    (gpu_class,) = api.list("GPUClass")
    api.create(objects.gpu_claim(name, gpu_class["metadata"]["name"]))
    api.wait_for_phase("GPUClaim", name, "Bound")


def devices(api):
    return {device["pciAddress"]: device for device in (api.find("GPUNode", NAME) or {})["status"]["devices"]}


@contextmanager
def webhooks_stay_up(api):
    refusals, done = [], threading.Event()

    def knock():
        while not done.wait(0.25):
            try:
                api.request("POST", api.path("Pod", namespace="default"), consumer("knock", "idle"), dryRun="All")
            except ApiError as error:
                refusals.append(error.message)

    thread = threading.Thread(target=knock)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert refusals == []


def wait_for_a_leader(api):
    """Once a new order is judged, a leader has looked at every claim."""
    api.create(objects.gpu_claim("probe", "no-such-class", wait=True))
    api.wait_for("GPUClaim", "probe", lambda claim: objects.condition(claim, "Waiting"))
    api.delete("GPUClaim", "probe")
    api.wait_gone("GPUClaim", "probe")


def restart_kubelet(api, node, plugin):
    def offered(units):
        api.wait_for(
            "Node", NAME, lambda found: int(found["status"]["allocatable"].get(L40S, 0)) == units, timeout=SLOW
        )
        wait_for(lambda: bool(api.list("GPUClass")[0]["status"]["free"]) == bool(units), "the binder to see it")

    node.kubelet.start()
    offered(0)
    plugin.register()
    offered(8)
    tenant.wait_for_kubelets_verdict(api)


def test_image_and_site_bring_up_real_pods(ansible, api, control_plane):
    ansible.playbook("gpuhold.k8s.image")
    ansible.playbook("gpuhold.k8s.site")

    binders, (agent,) = own_pods(api, "gpu-binder"), own_pods(api, "gpu-node-agent")
    assert [pod["spec"]["serviceAccountName"] for pod in [*binders, agent]] == [*["gpu-binder"] * 2, "gpu-node-agent"]
    assert all(objects.condition(pod, "Ready")["status"] == "True" for pod in [*binders, agent])
    assert api.get("Namespace", NAMESPACE)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    (gpu_class,) = api.list("GPUClass")
    assert objects.resource_name(gpu_class) == L40S
    api.wait_for("GPUClass", gpu_class["metadata"]["name"], lambda found: found["status"]["free"] == 8)
    assert control_plane.writes(USER)


def test_building_the_same_image_again_changes_nothing(ansible):
    assert ansible.playbook("gpuhold.k8s.image").changed == 0


def test_a_pod_runs_on_its_held_device_and_the_gpunode_names_it(api, node):
    order(api, "train")
    order(api, "idle")
    api.create(consumer("trainer", "train"))
    wait_running(api, "trainer")
    assert api.get("GPUClaim", "train")["status"]["attachedTo"]["pod"] == "trainer"

    address = wait_for(lambda: node.output("default", "trainer").strip(), "the container's output")

    def only_that_card_is_used():
        users = {key: device["usedBy"] for key, device in devices(api).items() if "usedBy" in device}
        assert users == {address: {"namespace": "default", "pod": "trainer"}}
        return True

    eventually(only_that_card_is_used)


def test_plain_pods_get_devices_on_a_reservation_and_on_demand(api, node):
    (gpu_class,) = api.list("GPUClass")
    api.create(objects.gpu_reservation("team", gpu_class["metadata"]["name"], replicas=2))
    api.wait_for_phase("GPUReservation", "team", "Active")
    for pod in (tenant.plain_pod("member"), tenant.plain_pod("leaver"), tenant.on_demand_pod("visitor")):
        api.create(pod)

    for name, share in {"member": tenant.HELD_SHARE, "leaver": tenant.HELD_SHARE, "visitor": "gpuhold.free."}.items():
        assert share in json.dumps(wait_running(api, name)["spec"]["containers"])
        address = wait_for(lambda: node.output("default", name).strip(), "the container's output")  # noqa: B023
        eventually(lambda: devices(api)[address]["usedBy"]["pod"] == name)  # noqa: B023
    api.wait_for("Pod", "visitor", lambda pod: "finalizers" not in pod["metadata"])
    wait_for_shares(api, held=2, free=4)
    assert KEEP_NODE in api.get("Node", NAME)["metadata"]["annotations"]
    assert "gpuhold." not in json.dumps(api.get("GPUNode", NAME)["status"])


def test_spot_pods_fill_the_idle_gpus_and_one_hands_its_device_to_the_reservations_pod(api, control_plane, node):
    def device_of(name):
        wait_running(api, name)
        return wait_for(lambda: node.output("default", name).strip(), "the container's output")

    (gpu_class,) = api.list("GPUClass")
    claims = len(api.list("GPUClaim"))
    with pods_keep_running(api):
        api.patch("GPUClass", gpu_class["metadata"]["name"], {"spec": {"spot": True}})
        tenant.scale(api, 3)
        wait_for(lambda: tenant.held_share(api) == 3 and len(tenant.shares(api)) == 3, "the held and the spot share")
        names = [f"spot-{number}" for number in range(4)]
        for name in names:
            api.create(tenant.spot_pod(name))
        on_device = {device_of(name): name for name in names}

        api.create(tenant.plain_pod("owner"))
        preempted = on_device[device_of("owner")]
        staying = api.list("Pod", labels="app=spot", fields="status.phase=Running")
        assert {pod["metadata"]["name"] for pod in staying} == set(names) - {preempted}
        left = write_times(control_plane, "patch", "pods/status", "default", preempted)[-1]
        (placed,) = write_times(control_plane, "create", "pods/binding", "default", "owner")
        check_delay("the reservation's pod after the spot pod had left", left, placed)

        for name in {"owner", *names} - {preempted}:
            api.delete("Pod", name)
        api.patch("GPUClass", gpu_class["metadata"]["name"], {"spec": {"spot": False}})
        tenant.scale(api, 2)
        wait_for(lambda: len(api.list("GPUClaim")) == claims, "the spot pods' claims and the third block to go", SLOW)
        wait_for_shares(api, held=2, free=4)
        wait_for(lambda: len(api.list("Pod", "default")) == 4, "the deleted pods to go", SLOW)


def test_the_metrics_service_leads_to_every_series_that_the_alerts_read(api):
    (endpoints,) = api.list("EndpointSlice", NAMESPACE, labels="kubernetes.io/service-name=gpu-binder-metrics")
    urls = [f"http://{each['addresses'][0]}:{endpoints['ports'][0]['port']}/metrics" for each in endpoints["endpoints"]]
    pages = "".join(urllib3.request("GET", url).data.decode() for url in urls)
    assert sorted(re.findall(r"^gpuhold_leader (.*)", pages, re.MULTILINE)) == ["0.0", "1.0"]

    alerts = (CHECKOUT / "roles/binder/templates/alerts.yaml.j2").read_text()
    read = set(re.findall(r"\(((?:gpuhold|cozystack)_\w+)", alerts))
    assert len(read) >= alerts.count("alert:")
    assert read <= set(re.findall(r"^# TYPE (\w+)", pages, re.MULTILINE))


def test_restarting_kubelet_moves_no_claim(api, node, plugin):
    with undisturbed(api):
        restart_kubelet(api, node, plugin)
        wait_for_shares(api, held=2, free=4)


def test_a_node_that_is_created_anew_gets_its_shares_back(api, node, plugin):
    """The holds end with the old Node, and begin again on the new one."""
    with pods_keep_running(api):
        node.kubelet.kill()
        api.delete("Node", NAME)
        restart_kubelet(api, node, plugin)
        wait_for_shares(api, held=2, free=4)
        api.wait_for("Node", NAME, lambda found: found["metadata"]["annotations"][KEEP_NODE])
        api.wait_for("GPUNode", NAME, lambda found: len(found["status"]["devices"]) == 8)
        wait_for(lambda: all(claim["status"]["phase"] != "Lost" for claim in api.list("GPUClaim")), "every hold")


def test_pods_outlast_a_reservation_that_shrinks_below_them_even_if_kubelet_restarts(api, node, plugin):
    with undisturbed(api):
        tenant.scale(api, 1)
        wait_for_shares(api, held=None, free=4)
        restart_kubelet(api, node, plugin)
    api.delete("Pod", "leaver")
    wait_for_shares(api, held=1, free=5)


def test_kubelet_refuses_no_pod_while_a_share_rises_and_falls_under_waiting_pods(api):
    numbers, admitted = count(), set()

    def placed():
        """Those that kubelet has judged. It also keeps two pods waiting."""
        pods = [pod for pod in api.list("Pod", "default") if pod["metadata"]["name"].startswith("waiter-")]
        for _ in range(2 - sum("nodeName" not in pod["spec"] for pod in pods)):
            api.create(tenant.plain_pod(f"waiter-{next(numbers)}"))
        assert [pod["status"] for pod in pods if pod["status"]["phase"] == "Failed"] == []
        return [pod["metadata"]["name"] for pod in pods if "startTime" in pod["status"]]

    def end_placed_pods():
        for name in placed():
            admitted.add(name)
            # The binder deletes one that came too late.
            with suppress(ApiError):
                api.delete("Pod", name, gracePeriodSeconds=0)

    def is_low_again():
        end_placed_pods()
        return tenant.held_share(api) == 1

    with pods_keep_running(api):
        for number in range(50):
            placed()
            tenant.scale(api, 2)
            wait_for(placed, "a pod on the new block")
            # Every other time the block is given up just as the scheduler may fill it again.
            if number % 2:
                end_placed_pods()
            tenant.scale(api, 1)
            wait_for(is_low_again, "the share to fall")
    assert len(admitted) >= 50
    wait_for(lambda: len(api.list("GPUClaim", labels="gpu.cozystack.io/reservation")) == 1, "the last block to go")
    wait_for_shares(api, held=1, free=5)


def test_an_unhealthy_device_shows_on_the_gpunode(api, node, plugin):
    address = node.output("default", "trainer").strip()
    with undisturbed(api):
        for healthy in (False, True):
            plugin.set_health(address, healthy)
            eventually(lambda: devices(api)[address]["healthy"] is healthy)  # noqa: B023


def test_a_failed_upgrade_gives_the_pods_reason_and_leaves_the_old_replicas(ansible, api):
    missing = {"binder_image": "localhost/gpuhold:typo", "binder_image_pull_policy": "Never", "binder_wait_timeout": 10}
    with undisturbed(api), webhooks_stay_up(api):
        run = ansible.playbook("gpuhold.k8s.install", variables=missing, check=False)
    assert run.returncode
    assert "ErrImageNeverPull" in run.output


def test_an_upgrade_to_a_rebuilt_image_disturbs_nothing(ansible, api, node, collection):
    with (collection / "controller/gpuhold/__init__.py").open("a") as source:
        source.write("print('the rebuilt code')\n")
    # This time through a registry, and with no host in the inventory.
    ansible.hosts.clear()
    for namespace in (NAMESPACE, "gpuhold-agent"):
        api.create(registry.pull_secret("pull", namespace))
    ansible.variables |= {
        "binder_image": f"{registry.ADDRESS}/gpuhold:2",
        "binder_image_pull_secrets": ["pull"],
        "image_push_args": ["--tls-verify=false", f"--creds={registry.LOGIN}"],
    }
    assert registry.LOGIN not in ansible.playbook("gpuhold.k8s.image", "-vvv").output
    with undisturbed(api), webhooks_stay_up(api):
        ansible.playbook("gpuhold.k8s.site")
        wait_for(lambda: len(api.list("Pod", NAMESPACE)) == 2, "the old replicas to go")
        wait_for_a_leader(api)
    for pod in [*own_pods(api, "gpu-binder"), *own_pods(api, "gpu-node-agent")]:
        assert "the rebuilt code" in node.output(pod["metadata"]["namespace"], pod["metadata"]["name"])


def test_an_uninstall_and_an_install_disturb_nothing(ansible, api):
    api.create(tenant.plain_pod("too-late"))
    with undisturbed(api):
        ansible.playbook("gpuhold.k8s.uninstall")
        left = {"trainer", "member", "visitor"}
        wait_for(lambda: {pod["metadata"]["name"] for pod in api.list("Pod")} == left, "all other pods to go")
        assert "gpuhold." not in json.dumps(
            [api.get("Node", NAME)["status"][key] for key in ("capacity", "allocatable")]
        )
        assert KEEP_NODE not in api.get("Node", NAME)["metadata"]["annotations"]
        ansible.playbook("gpuhold.k8s.site")
        wait_for_a_leader(api)
        wait_for_shares(api, held=1, free=5)
    api.create(consumer("second", "idle"))
    wait_running(api, "second")


def test_deleting_the_node_removes_its_gpunode(api):
    api.delete("Node", NAME)
    api.wait_gone("GPUNode", NAME)
