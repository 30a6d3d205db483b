"""A stand-in kubelet: the pod-resources API over real gRPC and, given a cluster, the life of the pods on its node."""

import shutil
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import grpc
import urllib3

from gpuhold_host.kubelet import SERVICE, message_classes
from lab.api import ApiError

POLL_INTERVAL = 0.25
FINISHED = ("Succeeded", "Failed")


def awaits_final_delete(pod):
    """Also one without grace or a finalizer, which stays if the API server was killed halfway through deleting it."""
    metadata = pod["metadata"]
    return "deletionTimestamp" in metadata and (metadata["deletionGracePeriodSeconds"] or "finalizers" not in metadata)


class Kubelet:
    """A context manager. With `api` and `node`, it keeps that Node's device counts and runs the pods bound to it."""

    def __init__(self, api=None, node=None):
        # A socket's path must fit in 108 bytes, which a test's own folder may not.
        self._folder = Path(tempfile.mkdtemp(prefix="kubelet-"))
        self.socket = self._folder / "kubelet.sock"
        self.calls = Counter()
        self.rate_limited_calls = 0  # how many of the next calls to refuse
        self.delay = 0  # seconds before each answer
        self._api, self._node = api, node
        self._health = {}  # resource name -> device ID -> healthy
        self._held = {}  # (namespace, name) -> [(container, resource name, device ID)]
        self._started = {}  # UID -> (namespace, name)
        self._lock = threading.RLock()
        self._server = self._pod_loop = None
        self._stopping = threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder, ignore_errors=True)

    def start(self):
        handlers = {
            "List": self._handler("List", self._list),
            "GetAllocatableResources": self._handler("GetAllocatableResources", self._allocatable),
        }
        self._server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(SERVICE, handlers)])
        self._server.add_insecure_port(f"unix://{self.socket}")
        self._server.start()
        if self._api:
            self._publish()
            self._stopping.clear()
            self._pod_loop = threading.Thread(target=self._run_pods, daemon=True)
            self._pod_loop.start()

    def stop(self):
        """Pods keep their devices, as they do through kubelet's checkpoint."""
        self._stopping.set()
        if self._pod_loop:
            self._pod_loop.join()
        if self._server:
            self._server.stop(0).wait()
        self._server = self._pod_loop = None

    def restart(self, *, plugins_register=True):
        """Nothing is allocatable until the plugins register again, at once or by `register_plugins`."""
        self.stop()
        self._mark_all(healthy=False)
        self.start()
        if plugins_register:
            self.register_plugins()

    def register_plugins(self):
        self._mark_all(healthy=True)
        self._publish()

    def offer(self, resource_name, ids):
        """A plugin sends its whole list of devices, all healthy."""
        with self._lock:
            self._health[resource_name] = dict.fromkeys(map(str, ids), True)
        self._publish()

    def set_health(self, device_id, healthy):
        with self._lock:
            (devices,) = (each for each in self._health.values() if str(device_id) in each)
            devices[str(device_id)] = healthy
        self._publish()

    def offered(self, resource_name):
        with self._lock:
            return [each for each, healthy in self._health.get(resource_name, {}).items() if healthy]

    def assign(self, namespace, name, resource_name, ids, container="main"):
        """List a pod with these devices, whatever the API server knows of it."""
        with self._lock:
            self._held.setdefault((namespace, name), []).extend((container, resource_name, str(each)) for each in ids)

    def finish(self, name, namespace="default", phase="Succeeded"):
        """End a pod and free its devices."""
        with self._lock:
            pod = self._api.get("Pod", name, namespace)
            self._patch_status(pod, {"status": _ended_status(pod, phase)})
            self._held.pop((namespace, name), None)

    def _mark_all(self, healthy):
        with self._lock:
            self._health = {name: dict.fromkeys(devices, healthy) for name, devices in self._health.items()}

    def _publish(self):
        if self._api and self._server:
            with self._lock:
                capacity = {name: str(len(devices)) for name, devices in self._health.items()}
                allocatable = {name: str(len(self.offered(name))) for name in self._health}
                self._api.patch_status("Node", self._node, {"capacity": capacity, "allocatable": allocatable})

    def _handler(self, method, answer):
        def handle(_request, context):
            time.sleep(self.delay)
            with self._lock:
                self.calls[method] += 1
                if self.rate_limited_calls:
                    self.rate_limited_calls -= 1
                    context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rejected by rate limit")
                return answer().SerializeToString()

        return grpc.unary_unary_rpc_method_handler(handle)

    def _allocatable(self):
        devices = [_entry(name, each) for name in self._health for each in self.offered(name)]
        return message_classes()["v1.AllocatableResourcesResponse"](devices=devices)

    def _list(self):
        pods = []
        for (namespace, name), held in self._held.items():
            by_container = defaultdict(list)
            for container, resource_name, device_id in held:
                by_container[container].append(_entry(resource_name, device_id))
            containers = [{"name": container, "devices": devices} for container, devices in by_container.items()]
            pods.append({"namespace": namespace, "name": name, "containers": containers})
        return message_classes()["v1.ListPodResourcesResponse"](pod_resources=pods)

    def _run_pods(self):
        while not self._stopping.wait(POLL_INTERVAL):
            try:
                with self._lock:
                    self._sync_pods(self._api.list("Pod", fields=f"spec.nodeName={self._node}"))
            except (ApiError, urllib3.exceptions.HTTPError):
                continue  # A pod changed under us, or the API server is down: the next pass sees it.

    def _sync_pods(self, pods):
        running = {pod["metadata"]["uid"] for pod in pods if _should_run(pod)}
        for uid in self._started.keys() - running:
            self._held.pop(self._started.pop(uid), None)
        for pod in pods:
            uid, namespace, name = (pod["metadata"][key] for key in ("uid", "namespace", "name"))
            if "deletionTimestamp" in pod["metadata"]:
                if pod["status"]["phase"] not in FINISHED:
                    self._set_status(pod, _ended_status(pod, "Failed"))
                if awaits_final_delete(pod):
                    self._api.delete("Pod", name, namespace, gracePeriodSeconds=0, preconditions={"uid": uid})
            elif uid in running and uid not in self._started:
                self._start_pod(pod)

    def _start_pod(self, pod):
        taken = {(resource_name, each) for held in self._held.values() for _, resource_name, each in held}
        sidecars = [each for each in pod["spec"].get("initContainers", []) if each.get("restartPolicy") == "Always"]
        held = []
        for container in sidecars + pod["spec"]["containers"]:
            limits = container.get("resources", {}).get("limits", {})
            for resource_name in limits.keys() & self._health.keys():
                count = int(limits[resource_name])
                free = [each for each in self.offered(resource_name) if (resource_name, each) not in taken][:count]
                if len(free) < count:
                    message = f"Requested {count} of {resource_name}, available {len(free)}"
                    self._set_status(pod, {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message})
                    return
                taken.update((resource_name, each) for each in free)
                held += [(container["name"], resource_name, each) for each in free]
        self._set_status(pod, _pod_status("Running"))
        key = self._started[pod["metadata"]["uid"]] = pod["metadata"]["namespace"], pod["metadata"]["name"]
        self._held[key] = held

    def _set_status(self, pod, status):
        self._patch_status(pod, {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status})

    def _patch_status(self, pod, patch):
        """A strategic merge keeps the conditions of others, such as the scheduler's PodScheduled."""
        metadata = pod["metadata"]
        path = f"{self._api.path('Pod', metadata['name'], metadata['namespace'])}/status"
        self._api.request("PATCH", path, patch, "application/strategic-merge-patch+json")


def _entry(resource_name, device_id):
    return {"resource_name": resource_name, "device_ids": [device_id]}


def _should_run(pod):
    return "deletionTimestamp" not in pod["metadata"] and pod["status"]["phase"] not in FINISHED


def _pod_status(phase):
    return {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]}


def _ended_status(pod, phase):
    ended = {"exitCode": int(phase == "Failed"), "finishedAt": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    containers = [{"name": each["name"], "state": {"terminated": ended}} for each in pod["spec"]["containers"]]
    return _pod_status(phase) | {"containerStatuses": containers}
