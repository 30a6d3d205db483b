"""A tenant's pods on the real node, and what they should and should not notice."""

from contextlib import contextmanager

from lab import objects
from lab.hosts import L40S
from lab.waiting import eventually
from node.real_node import BUSYBOX_IMAGE, NAME

SLOW = 180
HELD_SHARE = "gpuhold.held.default.team"
_SCRIPT = "/busybox ls /dev/gpu; test -c /dev/gpu/* && exec /busybox sleep 86400"


def _pod(name, limits, **more):
    container = {"name": "main", "image": BUSYBOX_IMAGE, "command": ["/busybox", "sh", "-c", _SCRIPT]}
    containers = [container | {"resources": {"limits": limits}}]
    return objects.pod(name, containers=containers, terminationGracePeriodSeconds=1, **more)


def consumer(name, claim):
    labels = {"gpu.cozystack.io/claim-reference": "true"}
    return _pod(name, {}, labels=labels, annotations={"gpu.cozystack.io/claims": claim})


def plain_pod(name):
    """It knows nothing of gpuhold, so it draws on the namespace's reservation."""
    return _pod(name, {L40S: "1"})


def on_demand_pod(name):
    return _pod(name, {L40S: "1"}, labels={"gpu.cozystack.io/reservation": "none"})


def spot_pod(name):
    return _pod(name, {L40S: "1"}, labels={"app": "spot"}, priorityClassName="gpuhold-spot")


def wait_running(api, name):
    return api.wait_for("Pod", name, lambda pod: pod["status"]["phase"] == "Running", timeout=SLOW)


def scale(api, replicas):
    api.patch("GPUReservation", "team", {"spec": {"replicas": replicas}})


def shares(api):
    """The Node's shares, without the resource name that ends each."""
    allocatable = api.get("Node", NAME)["status"]["allocatable"]
    return {
        key.removesuffix(f".{L40S}"): int(units) for key, units in allocatable.items() if key.startswith("gpuhold.")
    }


def held_share(api):
    return shares(api).get(HELD_SHARE)


def wait_for_shares(api, held, free):
    """None is a share that is absent."""
    (gpu_class,) = api.list("GPUClass")
    wanted = {HELD_SHARE: held, f"gpuhold.free.{gpu_class['metadata']['name']}": free}

    def published():
        assert shares(api) == {name: units for name, units in wanted.items() if units}
        return True

    eventually(published, SLOW)


def wait_for_kubelets_verdict(api):
    """A kubelet that has started judges the pods that it finds before any new one, and reports in that order."""
    api.create(_pod("probe", {}))
    api.wait_for("Pod", "probe", lambda pod: pod["status"]["startTime"], timeout=SLOW)
    api.delete("Pod", "probe", gracePeriodSeconds=0)


def refused_by_kubelet(api):
    return [
        f"{event['involvedObject']['name']}: {event['message']}"
        for event in api.list("Event", "default")
        if event["reason"].startswith(("OutOf", "UnexpectedAdmissionError"))
    ]


@contextmanager
def pods_keep_running(api):
    def containers():
        pods = [pod for pod in api.list("Pod", "default") if pod["status"]["phase"] == "Running"]
        return {
            pod["metadata"]["name"]: (pod["metadata"].get("deletionTimestamp"), each["containerID"], each["state"])
            for pod in pods
            for each in pod["status"]["containerStatuses"]
        }

    before = containers()
    assert before
    yield
    assert containers() == before
    assert refused_by_kubelet(api) == []


@contextmanager
def undisturbed(api):
    """Every claim and block keeps its hold, and the tenant's containers go on running."""

    def state():
        holds = {
            claim["metadata"]["uid"]: [claim["status"][field] for field in ("phase", "nodeName", "heldSince")]
            for claim in api.list("GPUClaim")
        }
        return holds, api.list("GPUUsageRecord")

    before = state()
    with pods_keep_running(api):
        yield
    assert state() == before
