#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_maintenance
short_description: Begin or end a Node's maintenance
version_added: 0.2.0
description:
  - A Node under maintenance takes no new holds, and the holds that remain on it are not lost while it is down.
  - O(state=present) notes the Node's cards and units, cordons and annotates it, and evicts its pods, except those of
    DaemonSets. Disruption budgets are respected. Running it again extends the time, and keeps the first note.
  - O(state=absent) waits until the Node is Ready and has all that was noted, and then ends the maintenance. If the Node
    stays short, the module fails and the maintenance goes on. A Node that was cordoned before stays cordoned.
author:
  - The gpuhold maintainers
extends_documentation_fragment:
  - gpuhold.k8s.cluster
options:
  name:
    description: The Node's name.
    type: str
    required: true
  state:
    description: Whether to begin or end the maintenance.
    type: str
    choices: [present, absent]
    default: present
  duration:
    description: For how long from now the Node's holds are safe. A later end that the Node has already is kept.
    type: str
    default: 2h
  facts:
    description:
      - The host's C(ansible_facts.gpu), freshly gathered.
      - Without it, the Node and its GPUNode are believed, though they lag behind the host.
    type: dict
  expected:
    description: With O(state=present), what the Node must have afterwards, where that differs from what it has now.
    type: dict
    suboptions:
      cards:
        description: Physical cards.
        type: int
      units:
        description: By resource name. It replaces all that the Node serves now.
        type: dict
  id:
    description:
      - A name for this piece of work. O(state=absent) notes it on the Node.
      - O(state=present) leaves a Node alone whose last finished maintenance had this name.
    type: str
    default: ""
  force:
    description: Also evict pods that no controller would make again.
    type: bool
    default: false
  delete_emptydir_data:
    description: Also evict pods with C(emptyDir) volumes, whose data is then lost. KubeVirt's VMs have such volumes.
    type: bool
    default: false
  wait_timeout:
    description: Seconds to wait for the pods to end, or for the Node to be back.
    type: int
    default: 600
attributes:
  check_mode:
    description: With O(state=present), returns the holds and pods that would be affected. It never waits.
    support: full
  diff_mode:
    description: Reports what changed in diff mode.
    support: none
seealso:
  - module: gpuhold.k8s.gpu_facts
"""

EXAMPLES = r"""
- name: Take a Node out for three hours
  gpuhold.k8s.gpu_maintenance:
    name: gpu-1
    duration: 3h

- name: Give it back once it has all its GPUs
  gpuhold.k8s.gpu_maintenance:
    name: gpu-1
    state: absent
"""

RETURN = r"""
done:
  description: Whether the Node was left alone because of O(id). Nothing else is returned then.
  returned: when O(state=present)
  type: bool
until:
  description: When the maintenance ends by itself.
  returned: when O(state=present)
  type: str
  sample: "2030-01-31T18:00:00Z"
expected:
  description: The cards and units that the Node must have afterwards.
  returned: when O(state=present)
  type: dict
  sample: {cards: 8, units: {nvidia.com/gpu: 8}}
holds:
  description: What becomes of each claim or block that is held there, by namespace and name.
  returned: when O(state=present)
  type: dict
  sample: {acme/train: stays}
pods:
  description: The pods that are evicted.
  returned: when O(state=present)
  type: list
  elements: str
  sample: [acme/train-0]
"""

import re
from datetime import timedelta
from typing import Any

from ..module_utils.cluster_module import cluster_module
from ..module_utils.drain import drain, pod_key, pods_to_evict, refusals
from ..module_utils.gpuhold_host.api_client import GPU_API, ApiClient, ClusterError, Json
from ..module_utils.gpuhold_host.writer import node_name
from ..module_utils.maintenance import NodeMaintenance
from ..module_utils.node_stock import host_shortfall
from ..module_utils.typed_times import duration, seconds_of, time_text

ARGUMENTS: dict[str, Any] = {
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "duration": {"type": "str", "default": "2h"},
    "facts": {"type": "dict"},
    "expected": {"type": "dict", "options": {"cards": {"type": "int"}, "units": {"type": "dict"}}},
    "id": {"type": "str", "default": ""},
    "force": {"type": "bool", "default": False},
    "delete_emptydir_data": {"type": "bool", "default": False},
    "wait_timeout": {"type": "int", "default": 600},
}
LONGEST = timedelta(days=366)


def checked(params: Json) -> Json:
    """Raises ValueError."""
    try:
        seconds = seconds_of(duration(params["duration"]))
    except ValueError as error:
        raise ValueError(f"The duration {error}.") from None
    if not 0 < seconds <= LONGEST.total_seconds():
        raise ValueError(f"The duration is {params['duration']}. Give one above 0, and of at most {LONGEST.days}d.")
    if params["facts"] and not params["facts"].keys() >= {"devices", "kubelet", "plugin_resources"}:
        raise ValueError("facts is not what gpuhold.k8s.gpu_facts returns. Run it and pass ansible_facts.gpu whole.")
    expected = {key: value for key, value in (params["expected"] or {}).items() if value is not None}
    for name, count in expected.get("units", {}).items():
        if not re.fullmatch(r"[0-9]{1,9}", str(count).strip()):
            raise ValueError(f"The expected units of {name} are {count!r}. Give a whole number.")
        expected["units"][name] = int(count)
    return params | {
        "name": node_name(params["name"]),
        "duration": timedelta(seconds=seconds),
        "expected": expected,
        "id": (params["id"] or "").strip(),
    }


def fates(holds: list[Json], classes: list[Json]) -> dict[str, str]:
    staying = {each["metadata"]["name"] for each in classes if each["spec"].get("onCordon") == "Stay"}

    def fate(claim: Json) -> str:
        if "gpu.cozystack.io/template-claim" in claim["metadata"].get("labels", {}):
            return "ends with its pod or VM"
        return "stays" if claim["spec"]["className"] in staying else "moves if it can, and otherwise stays"

    return {f"{claim['metadata']['namespace']}/{claim['metadata']['name']}": fate(claim) for claim in holds}


def begin(client: ApiClient, options: Json, result: Json, *, dry_run: bool) -> None:
    name = options["name"]
    maintenance = NodeMaintenance(client, name)
    result["done"] = maintenance.is_done(options["id"])
    if result["done"]:
        return

    def evictable() -> list[Json]:
        pods = pods_to_evict(client, name)
        if causes := list(refusals(pods, force=options["force"], delete_emptydir_data=options["delete_emptydir_data"])):
            raise ClusterError(" ".join([f"Node {name} was not drained.", *causes]))
        result["pods"] = sorted(map(pod_key, pods))
        return pods

    evictable()
    classes, holds = list(client.items(f"{GPU_API}/gpuclasses")), maintenance.holds()
    expected = maintenance.stock(classes, holds, options["facts"]) | options["expected"]
    until = maintenance.end_after(options["duration"])
    result["changed"] = maintenance.begin(until, expected, dry_run=dry_run) or bool(result["pods"])
    result |= {"until": time_text(until), "expected": expected, "holds": fates(holds, classes)}
    if not dry_run:
        # Listed again, because a pod may have arrived just before the cordon.
        drain(client, name, evictable(), options["wait_timeout"])


def end(client: ApiClient, options: Json, result: Json, *, dry_run: bool) -> None:
    name, facts = options["name"], options["facts"]
    maintenance = NodeMaintenance(client, name)
    if maintenance.has_begun and not dry_run:
        lacks = host_shortfall(facts, maintenance.expected) if facts and maintenance.expected else []
        if lacks := lacks or maintenance.wait_until_back(options["wait_timeout"], count_cards=not facts):
            raise ClusterError(f"Node {name} has come back short: {', and '.join(lacks)}.")
        maintenance.end(options["id"])
    result["changed"] = maintenance.has_begun


def main() -> None:
    module, client = cluster_module(ARGUMENTS)
    try:
        options = checked(module.params)
    except ValueError as error:
        module.fail_json(msg=str(error))
    result: Json = {"changed": False}
    try:
        (begin if options["state"] == "present" else end)(client, options, result, dry_run=module.check_mode)
    except ClusterError as error:
        module.fail_json(msg=str(error), **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
