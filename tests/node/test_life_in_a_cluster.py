"""One cluster from its first install on. The tests run in order, each on what the one before left."""

import re
import threading
from contextlib import contextmanager

import pytest
import urllib3

from lab import objects
from lab.ansible import CHECKOUT
from lab.api import ApiError
from lab.binder import NAMESPACE, USER
from lab.hosts import L40S
from lab.waiting import eventually, wait_for
from node import registry
from node.real_node import BUSYBOX_IMAGE, NAME

SLOW = 180

pytestmark = [pytest.mark.usefixtures("plugin", "collection", "image_registry"), pytest.mark.timeout(1800)]


def consumer(name, claim):
    script = "/busybox ls /dev/gpu; test -c /dev/gpu/* && exec /busybox sleep 86400"
    return objects.pod(
        name,
        labels={"gpu.cozystack.io/claim-reference": "true"},
        annotations={"gpu.cozystack.io/claims": claim},
        containers=[{"name": "main", "image": BUSYBOX_IMAGE, "command": ["/busybox", "sh", "-c", script]}],
        terminationGracePeriodSeconds=1,
    )


def own_pods(api, name):
    pods = api.list("Pod", labels=f"app.kubernetes.io/name={name}")
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def order(api, name):
    (gpu_class,) = api.list("GPUClass")
    api.create(objects.gpu_claim(name, gpu_class["metadata"]["name"]))
    api.wait_for_phase("GPUClaim", name, "Bound")


def wait_running(api, name):
    api.wait_for("Pod", name, lambda pod: pod["status"]["phase"] == "Running", timeout=SLOW)


def devices(api):
    return {device["pciAddress"]: device for device in (api.find("GPUNode", NAME) or {})["status"]["devices"]}


@contextmanager
def undisturbed(api):
    """Every claim keeps its hold, and the tenant's container goes on running."""

    def state():
        holds = {
            claim["metadata"]["uid"]: [claim["status"][field] for field in ("phase", "nodeName", "heldSince")]
            for claim in api.list("GPUClaim")
        }
        (container,) = api.get("Pod", "trainer")["status"]["containerStatuses"]
        return holds, container["containerID"], container["state"]["running"], api.list("GPUUsageRecord")

    before = state()
    yield
    assert state() == before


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


def test_image_and_site_bring_up_real_pods(ansible, api, control_plane):
    ansible.playbook("gpuhold.k8s.image")
    ansible.playbook("gpuhold.k8s.site")

    binders, (agent,) = own_pods(api, "gpu-binder"), own_pods(api, "gpu-node-agent")
    assert [pod["spec"]["serviceAccountName"] for pod in [*binders, agent]] == [*["gpu-binder"] * 2, "gpu-node-agent"]
    assert all(objects.condition(pod, "Ready")["status"] == "True" for pod in [*binders, agent])
    assert api.get("Namespace", NAMESPACE)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    (gpu_class,) = api.list("GPUClass")
    assert objects.resource_name(gpu_class) == L40S
    api.wait_for("GPUClass", gpu_class["metadata"]["name"], lambda found: found["status"]["free"] == 4)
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


def test_the_metrics_service_leads_to_every_series_that_the_alerts_read(api):
    (endpoints,) = api.list("EndpointSlice", NAMESPACE, labels="kubernetes.io/service-name=gpu-binder-metrics")
    urls = [f"http://{each['addresses'][0]}:{endpoints['ports'][0]['port']}/metrics" for each in endpoints["endpoints"]]
    pages = "".join(urllib3.request("GET", url).data.decode() for url in urls)
    assert sorted(re.findall(r"^gpuhold_leader (.*)", pages, re.MULTILINE)) == ["0.0", "1.0"]

    alerts = (CHECKOUT / "roles/binder/templates/alerts.yaml.j2").read_text()
    read = set(re.findall(r"expr:.*?\b((?:gpuhold|cozystack)_\w+)", alerts))
    assert len(read) == alerts.count("alert:")
    assert read <= set(re.findall(r"^\w+", pages, re.MULTILINE))


def test_restarting_kubelet_moves_no_claim(api, node, plugin):
    def offered(count):
        api.wait_for("Node", NAME, lambda found: found["status"]["allocatable"][L40S] == str(count), timeout=SLOW)
        wait_for(lambda: api.list("GPUClass")[0]["status"]["free"] == max(count - 2, 0), "the binder to see it")

    with undisturbed(api):
        node.kubelet.start()
        offered(0)
        plugin.register()
        offered(4)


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
    with undisturbed(api):
        ansible.playbook("gpuhold.k8s.uninstall")
        wait_for(lambda: len(api.list("Pod")) == 1, "gpuhold's pods to go")
        ansible.playbook("gpuhold.k8s.site")
        wait_for_a_leader(api)
    api.create(consumer("second", "idle"))
    wait_running(api, "second")


def test_deleting_the_node_removes_its_gpunode(api):
    api.delete("Node", NAME)
    api.wait_gone("GPUNode", NAME)
