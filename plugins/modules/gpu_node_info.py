#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_node_info
short_description: Find a host's Node, and the classes that it serves
version_added: 0.2.0
description:
  - Matches one host to its Node, as M(gpuhold.k8s.gpu_cluster_info) does for many.
  - A Node serves a class when it has the class's resource, labels and hardware.
author:
  - The gpuhold maintainers
extends_documentation_fragment:
  - gpuhold.k8s.cluster
options:
  name:
    description: The host's name.
    type: str
    required: true
  node_name:
    description: The name of its Node, if that is known.
    type: str
  aliases:
    description: Other names and addresses of the host.
    type: list
    elements: str
    default: []
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Reports what changed in diff mode.
    support: N/A
    details: It changes nothing.
seealso:
  - module: gpuhold.k8s.gpu_node
"""

EXAMPLES = r"""
- name: Find what this host's GPUs are sold as
  gpuhold.k8s.gpu_node_info:
    name: "{{ inventory_hostname }}"
  delegate_to: localhost
  register: sold
"""

RETURN = r"""
node_name:
  description: The host's Node.
  returned: success
  type: str
classes:
  description: By resource name, the classes that the Node serves.
  returned: success
  type: dict
  sample: {nvidia.com/gpu: [h100-sxm5-80gb]}
"""

from typing import Any

from ..module_utils.catalog_classes import resource_of
from ..module_utils.catalog_survey import Survey
from ..module_utils.cluster_module import cluster_module
from ..module_utils.gpuhold_host.api_client import GPU_API, ApiClient, ClusterError, Json, segment
from ..module_utils.gpuhold_host.writer import GPU_NODES, NODE_NAME
from ..module_utils.node_matching import Host, match_hosts

ARGUMENTS: dict[str, Any] = {
    "name": {"type": "str", "required": True},
    "node_name": {"type": "str"},
    "aliases": {"type": "list", "elements": "str", "default": []},
}


def find_node(client: ApiClient, host: Host) -> Json:
    # Most hosts are named as their Node is, which spares a list of all Nodes for each of them.
    name = host.node_name or host.name
    if NODE_NAME.fullmatch(name) and (node := client.get(f"/api/v1/nodes/{segment(name)}")):
        return node
    nodes = {each["metadata"]["name"]: each for each in client.items("/api/v1/nodes")}
    matches, problems = match_hosts([host], nodes.values())
    if problems:
        raise ClusterError(problems[host.name])
    return nodes[matches[host.name]]


def served_classes(client: ApiClient, node: Json) -> dict[str, list[str]]:
    classes = list(client.items(f"{GPU_API}/gpuclasses"))
    gpu_node = client.get(f"{GPU_NODES}/{segment(node['metadata']['name'])}")
    return {
        resource: [
            item["metadata"]["name"] for item in classes if resource_of(item) == resource and seller.serves(item)
        ]
        for resource, (seller,) in Survey([gpu_node] if gpu_node else [], [node], classes).sellers.items()
    }


def main() -> None:
    module, client = cluster_module(ARGUMENTS)
    try:
        node = find_node(client, Host(**{name: module.params[name] for name in ARGUMENTS}))
        classes = served_classes(client, node)
    except ClusterError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, node_name=node["metadata"]["name"], classes=classes)


if __name__ == "__main__":
    main()
