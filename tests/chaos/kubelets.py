"""One stand-in for every node's kubelet. It starts the pods that have a node, and ends those that are deleted."""

import threading
from contextlib import contextmanager, suppress

import urllib3

from lab.api import MERGE_PATCH, ApiError
from lab.kubelet import awaits_final_delete
from soak import facts

POLL_SECONDS = 0.2


@contextmanager
def kubelets(api, watcher):
    stop = threading.Event()

    def run():
        while not stop.wait(POLL_SECONDS):
            for pod in watcher.all("Pod"):
                # After a conflict or an outage, the next pass sees the pod again.
                with suppress(ApiError, urllib3.exceptions.HTTPError):
                    _sync(api, pod)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _sync(api, pod):
    metadata = pod["metadata"]
    name, namespace, version = metadata["name"], metadata["namespace"], {"resourceVersion": metadata["resourceVersion"]}
    if awaits_final_delete(pod):
        api.delete("Pod", name, namespace, gracePeriodSeconds=0, preconditions={"uid": metadata["uid"]})
    elif "nodeName" in pod["spec"] and facts.phase(pod) == "Pending" and not facts.is_deleted(pod):
        patch = {"metadata": version, "status": {"phase": "Running"}}
        api.request("PATCH", f"{api.path('Pod', name, namespace)}/status", patch, MERGE_PATCH)
