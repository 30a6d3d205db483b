"""Tell whether a cluster is fit for gpuhold, and which Node each host is."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_cluster_info
short_description: Check a cluster for gpuhold and match hosts to its Nodes
version_added: 0.1.0
description:
  - Reads the cluster's version and CRDs, and finds the Node of each given host.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: gpuhold.k8s.cluster
attributes:
  check_mode:
    description: Changes nothing in any mode.
    support: full
options:
  hosts:
    description:
      - Hosts to match. A host's Node is the unique match on full name, then short name, then address.
    type: list
    elements: dict
    default: []
    suboptions:
      name:
        description: The host's name in the inventory.
        type: str
        required: true
      node_name:
        description: The name of its Node, when that is known. Nothing else is then tried.
        type: str
      aliases:
        description: Its other names and addresses.
        type: list
        elements: str
        default: []
"""

EXAMPLES = r"""
- name: Find a host's Node
  gpuhold.k8s.gpu_cluster_info:
    hosts:
      - name: gpu1.example.com
        aliases: [192.0.2.11]
  register: cluster
"""

RETURN = r"""
version:
  description: The API server's version.
  returned: success
  type: str
  sample: v1.34.3
installed:
  description: Whether the GPUClass, GPUClaim and GPUNode CRDs exist.
  returned: success
  type: bool
crds:
  description: The names of all its CRDs.
  returned: success
  type: list
  elements: str
blockers:
  description: Why gpuhold must not be installed here, each with its fix.
  returned: success
  type: list
  elements: str
binder_namespaces:
  description: The namespaces in which the binder is installed.
  returned: success
  type: list
  elements: str
agent_namespaces:
  description: The namespaces in which the agent's DaemonSet is installed.
  returned: success
  type: list
  elements: str
node_names:
  description: The Node of each host that has one, by host name.
  returned: success
  type: dict
unmatched:
  description: The cause and the fix for every other host, by host name.
  returned: success
  type: dict
"""

from typing import Any

from ..module_utils.cluster_module import cluster_module
from ..module_utils.gpuhold_host.api_client import ApiClient, ApiError, ClusterError, Json
from ..module_utils.install_checks import OWNER_LABEL, install_blockers
from ..module_utils.node_matching import Host, match_hosts

ARGUMENTS: dict[str, Any] = {
    "hosts": {
        "type": "list",
        "elements": "dict",
        "default": [],
        "options": {
            "name": {"type": "str", "required": True},
            "node_name": {"type": "str"},
            "aliases": {"type": "list", "elements": "str", "default": []},
        },
    },
}
OURS = {"labelSelector": f"{OWNER_LABEL}=gpuhold"}
CORE_CRDS = {"gpuclaims.gpu.cozystack.io", "gpuclasses.gpu.cozystack.io", "gpunodes.gpu.cozystack.io"}


def own_accounts(client: ApiClient) -> list[Json]:
    try:
        return [each["metadata"] for each in client.items("/api/v1/serviceaccounts", OURS, metadata_only=True)]
    except ApiError as error:
        # Matching hosts to Nodes needs no right to ServiceAccounts, and whoever lacks it installs none.
        if error.status != 403:
            raise
        return []


def main() -> None:
    module, client = cluster_module(ARGUMENTS)
    hosts = [Host(**host) for host in module.params["hosts"]]
    try:
        version = client.request("GET", "/version").get("gitVersion", "of an unknown version")
        crds = list(client.items("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", metadata_only=True))
        accounts = own_accounts(client)
        node_names, unmatched = match_hosts(hosts, client.items("/api/v1/nodes") if hosts else [])
    except ClusterError as error:
        module.fail_json(msg=str(error))
    module.exit_json(
        changed=False,
        version=version,
        installed=CORE_CRDS.issubset(crd["metadata"]["name"] for crd in crds),
        crds=[crd["metadata"]["name"] for crd in crds],
        blockers=install_blockers(version, crds),
        binder_namespaces=[each["namespace"] for each in accounts if each["name"] == "gpu-binder"],
        agent_namespaces=[each["namespace"] for each in accounts if each["name"] == "gpu-node-agent"],
        node_names=node_names,
        unmatched=unmatched,
    )


if __name__ == "__main__":
    main()
