"""How pods really end, and what their status says of it afterwards."""

from lab.paper_cluster import stamp

_LONG_AGO = "2030-01-01T00:00:00Z"


def ending(pod, now, pick):
    """The status of a running pod that ends now. Its helper container ended long before the one with the GPUs."""
    spec = pod["spec"]
    helper = {"name": "helper", "state": {"terminated": {"finishedAt": _LONG_AGO}}}
    disrupted = [{"type": "DisruptionTarget", "status": "True", "lastTransitionTime": stamp(now)}]
    state, conditions = pick(
        [
            ({"terminated": {"finishedAt": stamp(now)}}, None),
            ({"terminated": {"finishedAt": stamp(now)}}, None),
            ({"terminated": {"reason": "ContainerStatusUnknown"}}, disrupted),
            ({"running": {}}, None),
            # The node's clock is ahead.
            ({"terminated": {"finishedAt": "2040-01-01T00:00:00Z"}}, None),
        ]
    )
    gpu = {"name": "main", "state": state}
    statuses = {"containerStatuses": [gpu, helper]}
    if spec.get("initContainers"):
        statuses = {"containerStatuses": [helper], "initContainerStatuses": [gpu]}
    return {"phase": "Failed", "conditions": conditions, **statuses}


def tells_its_end(pod, end):
    status = pod.get("status", {})
    times = [each.get("lastTransitionTime") for each in status.get("conditions", []) if each["type"] != "PodScheduled"]
    for each in status.get("containerStatuses", []) + status.get("initContainerStatuses", []):
        times.append(each["state"].get("terminated", {}).get("finishedAt"))
    return end in times


def with_helper(pod, as_sidecar):
    """Adds a container without GPUs. The one that has them can become a native sidecar."""
    spec = pod["spec"]
    if as_sidecar:
        spec["initContainers"] = [spec["containers"].pop() | {"restartPolicy": "Always"}]
    spec["containers"].append({"name": "helper", "resources": {"limits": {}}})
    return pod
