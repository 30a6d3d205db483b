"""Runs on a host, under the Python chosen for the agent, however old. Prints what it found and what is missing."""

import glob
import json
import os
import sys

KUBECONFIGS = [
    "/etc/kubernetes/kubelet.conf",
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
    "/var/lib/k0s/kubelet.conf",
    "/var/snap/microk8s/current/credentials/kubelet.config",
]
SOCKETS = [
    "/var/lib/kubelet/pod-resources/kubelet.sock",
    "/var/lib/k0s/kubelet/pod-resources/kubelet.sock",
    "/var/snap/microk8s/common/var/lib/kubelet/pod-resources/kubelet.sock",
]


def survey(kubeconfig, socket, folder, root=""):
    # type: (str, str, str, str) -> dict[str, object]
    missing = []

    def find(what, candidates, variable):
        # type: (str, list[str], str) -> str
        found = [path for path in candidates if os.path.exists(root + path)]
        if not found:
            places = " or ".join(candidates)
            missing.append("There is no " + what + " at " + places + ": start kubelet, or set " + variable + ".")
        return found[0] if found else ""

    python = ".".join(map(str, sys.version_info[:2]))
    if sys.version_info < (3, 10):  # noqa: UP036
        missing.append("Python " + python + " is too old: install 3.10 or newer, and set agent_python to it.")
    try:
        __import__("ensurepip")
    except ImportError:
        missing.append("Python cannot make a venv: install python" + python + "-venv.")
    if not os.path.isdir(root + "/run/systemd/system"):
        missing.append("systemd is not running: use agent_mode=daemonset.")
    if os.geteuid() != 0:
        missing.append("The install needs root: set gpu_become=true.")
    return {
        "python": python,
        "kubeconfig": find("kubeconfig", [kubeconfig] if kubeconfig else KUBECONFIGS, "agent_host_kubeconfig"),
        "socket": find("pod-resources socket", [socket] if socket else SOCKETS, "gpu_pod_resources_socket"),
        "releases": glob.glob(folder + "/*"),
        # pip writes the command last.
        "complete": [path.rsplit("/", 2)[0] for path in glob.glob(folder + "/*/bin/gpu-node-agent")],
        "missing": missing,
    }


if __name__ == "__main__":
    print(json.dumps(survey(*sys.argv[1:])))
