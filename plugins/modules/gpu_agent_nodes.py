"""Choose the Nodes that the agent's DaemonSet serves."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_agent_nodes
short_description: Choose the Nodes that the agent's DaemonSet serves
version_added: 0.1.0
description:
  - Sets the Node label C(gpu.cozystack.io/agent), which keeps the DaemonSet off a host that reports in another way.
  - The role C(gpuhold.k8s.agent) calls it for you.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: gpuhold.k8s.cluster
attributes:
  check_mode:
    description: Can run in check mode, and then does not wait.
    support: full
options:
  modes:
    description: V(daemonset), V(systemd) or V(none), by Node name. Other Nodes stay as they are.
    type: dict
    default: {}
  namespace:
    description: The DaemonSet's namespace.
    type: str
    default: gpuhold-agent
  wait:
    description:
      - With O(modes), wait until the DaemonSet's pods have left those of the Nodes that it no longer serves.
      - Without, wait until all its pods are up to date and have synced.
      - Nodes that are not Ready are never waited for.
    type: bool
    default: false
  replace_pods:
    description:
      - Kubernetes counts Nodes that are down against the DaemonSet's C(maxUnavailable), and they can stall an update.
      - With this and O(wait), the module then deletes the other Nodes' old pods itself, within that same limit.
    type: bool
    default: false
  wait_timeout:
    description: Seconds to wait. During an update they start again whenever one more pod has synced.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Take the DaemonSet's pod off a Node
  gpuhold.k8s.gpu_agent_nodes:
    modes: {gpu-7: none}
    wait: true
"""

RETURN = r"""
changed_nodes:
  description: The Nodes whose mode changed.
  returned: success
  type: list
  elements: str
replaced_pods:
  description: The names of the pods that O(replace_pods) deleted.
  returned: success
  type: list
  elements: str
daemonset_unused:
  description: Whether there is a DaemonSet although every Node with a GPUNode has another mode.
  returned: success
  type: bool
"""

import time
from typing import Any

from ..module_utils.agent_placement import OTHER_MODES, Placement
from ..module_utils.cluster_module import cluster_module
from ..module_utils.gpuhold_host.api_client import ClusterError

ARGUMENTS: dict[str, Any] = {
    "modes": {"type": "dict", "default": {}},
    "namespace": {"type": "str", "default": "gpuhold-agent"},
    "wait": {"type": "bool", "default": False},
    "replace_pods": {"type": "bool", "default": False},
    "wait_timeout": {"type": "int", "default": 300},
}
POLL_INTERVAL = 1.0
LACKS_SHOWN = 5


def pause(lacks: list[str], deadline: float) -> None:
    if time.monotonic() >= deadline:
        more = f"; and {len(lacks) - LACKS_SHOWN} more" if len(lacks) > LACKS_SHOWN else ""
        raise ClusterError(f"Timed out waiting for the agent's DaemonSet: {'; '.join(lacks[:LACKS_SHOWN])}{more}.")
    time.sleep(POLL_INTERVAL)


def wait_until_left(placement: Placement, modes: dict[str, str], timeout: int) -> None:
    deadline = time.monotonic() + timeout
    leaving = {node for node, mode in modes.items() if mode in OTHER_MODES}
    while lacks := placement.pods_left_on(leaving):
        pause(lacks, deadline)


def wait_until_rolled_out(placement: Placement, replace_pods: bool, timeout: int) -> list[str]:
    replaced = []
    most_synced, deadline = 0, time.monotonic() + timeout
    while lacks := (rollout := placement.rollout()).lacks():
        if rollout.synced > most_synced:
            most_synced, deadline = rollout.synced, time.monotonic() + timeout
        for pod in rollout.overdue_pods() if replace_pods else []:
            placement.delete_pod(pod)
            replaced.append(pod["metadata"]["name"])
        pause(lacks, deadline)
    return replaced


def main() -> None:
    module, client = cluster_module(ARGUMENTS)
    modes, placement = module.params["modes"], Placement(client, module.params["namespace"])
    timeout = module.params["wait_timeout"]
    replaced: list[str] = []
    try:
        before = placement.modes()
        for node, mode in modes.items():
            if mode not in ("daemonset", *OTHER_MODES):
                module.fail_json(msg=f"The mode of {node} is {mode!r}. Use daemonset, systemd or none.")
            if node not in before:
                module.fail_json(msg=f"There is no Node {node!r}. Give the name that `kubectl get nodes` shows.")
        changed = sorted(node for node, mode in modes.items() if mode != before[node])
        if not module.check_mode:
            for node in changed:
                placement.set_mode(node, modes[node])
            if module.params["wait"] and modes:
                wait_until_left(placement, modes, timeout)
            elif module.params["wait"]:
                replaced = wait_until_rolled_out(placement, module.params["replace_pods"], timeout)
        unused = placement.daemonset_unused({**before, **modes})
    except ClusterError as error:
        module.fail_json(msg=str(error))
    module.exit_json(
        changed=bool(changed or replaced), changed_nodes=changed, replaced_pods=replaced, daemonset_unused=unused
    )


if __name__ == "__main__":
    main()
