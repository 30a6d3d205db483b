"""Ansible hosts from a cluster's GPUNodes."""

from __future__ import annotations

DOCUMENTATION = r"""
name: gpu_nodes
short_description: The hosts that have a GPUNode
version_added: 0.1.0
description:
  - Makes a host of each GPUNode, in the groups C(gpu_hosts), C(gpu_vendor_VENDOR) and C(gpu_model_MODEL).
  - Each has C(ansible_host), C(gpu_node_name), C(gpu_count), C(gpu_vendors), C(gpu_models), C(gpu_devices),
    C(gpu_resource_names), C(gpu_degraded) and C(gpu_node_labels). Values from the cluster are never templated.
  - C(gpu_listed_by) records the file and its cluster, so that the collection's playbooks refuse to act on another.
  - The file's name must end in C(gpu_nodes.yml) or C(gpu_nodes.yaml).
author: The gpuhold maintainers (!UNKNOWN)
requirements:
  - kubernetes >= 37
extends_documentation_fragment:
  - ansible.builtin.constructed
  - ansible.builtin.inventory_cache
options:
  plugin:
    description: Marks the file as one for this plugin.
    type: str
    required: true
    choices: [gpuhold.k8s.gpu_nodes]
  kubeconfig:
    description:
      - The path of a kubeconfig file. The hosts get it as C(gpu_kubeconfig), so playbooks use the same cluster.
      - It may be encrypted with Ansible Vault, if its certificates and keys are inside it.
      - If unset, E(KUBECONFIG), C(~/.kube/config) and the pod's ServiceAccount are tried in that order.
    type: str
    env:
      - name: K8S_AUTH_KUBECONFIG
  context:
    description: The kubeconfig context, by default the current one. The hosts get it as C(gpu_context).
    type: str
    env:
      - name: K8S_AUTH_CONTEXT
  label_selector:
    description: Take only the Nodes that this label selector matches.
    type: str
  address_types:
    description: Which of a Node's addresses becomes C(ansible_host), in order of preference.
    type: list
    elements: str
    choices: [InternalIP, ExternalIP, InternalDNS, ExternalDNS, Hostname]
    default: [InternalIP, ExternalIP]
"""

EXAMPLES = r"""
# prod.gpu_nodes.yml
plugin: gpuhold.k8s.gpu_nodes
context: prod
compose:
  ansible_user: "'ops'"
groups:
  degraded: gpu_degraded | length > 0
keyed_groups:
  - key: gpu_node_labels['topology.kubernetes.io/zone']
    prefix: zone
"""

import hashlib
import json
import re
from typing import Any

import yaml
from ansible.errors import AnsibleError, AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin, Cacheable, Constructable
from ansible.template import trust_as_template

from ..filter.resolve_kubeconfig import resolve_kubeconfig
from ..module_utils.gpuhold_host.api_client import GPU_API, ApiClient, ClusterError, Json
from ..module_utils.gpuhold_host.kubeconfig import Cluster, Kubeconfig, find_cluster, is_encrypted
from ..plugin_utils.cluster_choices import LISTED_BY

# A node writes its own addresses, and this one goes on ssh's command line.
ADDRESS = re.compile(r"[0-9A-Za-z:][0-9A-Za-z:.-]*")
# Decrypted at each use, so that no listing of the inventory shows credentials.
DECRYPTED = "{{ lookup('ansible.builtin.file', gpu_encrypted_kubeconfig) | ansible.builtin.from_yaml }}"


def host_variables(gpu_node: Json, node: Json, address_types: list[str]) -> dict[str, Any]:
    status = gpu_node.get("status", {})
    devices = status.get("devices", [])
    addresses = [
        entry["address"]
        for wanted in address_types
        for entry in node.get("status", {}).get("addresses", [])
        if entry["type"] == wanted and ADDRESS.fullmatch(entry["address"])
    ]
    return {
        **({"ansible_host": addresses[0]} if addresses else {}),
        "gpu_node_name": node["metadata"]["name"],
        "gpu_node_labels": node["metadata"].get("labels", {}),
        "gpu_count": sum(device.get("function") != "vf" for device in devices),
        "gpu_vendors": sorted({device["vendor"] for device in devices if device.get("vendor")}),
        "gpu_models": sorted({device["model"] for device in devices if device.get("model")}),
        "gpu_devices": devices,
        "gpu_resource_names": status.get("resourceNames", []),
        "gpu_degraded": status.get("degraded", []),
    }


def groups_of(variables: dict[str, Any]) -> list[str]:
    names = [f"gpu_{kind}_{value}" for kind in ("vendor", "model") for value in variables[f"gpu_{kind}s"]]
    return ["gpu_hosts", *(re.sub(r"[^a-z0-9]+", "_", name.lower()) for name in names)]


class InventoryModule(BaseInventoryPlugin, Constructable, Cacheable):  # type: ignore[misc]
    NAME = "gpuhold.k8s.gpu_nodes"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith(("gpu_nodes.yml", "gpu_nodes.yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        self._read_config_data(path)
        kubeconfig, context = self.get_option("kubeconfig"), self.get_option("context")
        file = resolve_kubeconfig(kubeconfig)
        cluster = {"gpu_kubeconfig": kubeconfig and file, "gpu_context": context}
        if file and is_encrypted(file):
            kubeconfig = self._decrypt(file)
            cluster |= {"gpu_kubeconfig": trust_as_template(DECRYPTED), "gpu_encrypted_kubeconfig": file}
        try:
            listed = find_cluster(kubeconfig, context)
            hosts = self._hosts(kubeconfig, listed, path, may_reuse=cache)
        except ClusterError as error:
            raise AnsibleParserError(str(error)) from None
        inventory.add_group("gpu_hosts")
        for variables in hosts:
            self._add_host(variables | {key: value for key, value in cluster.items() if value})
        # Another source may list a host of the same name. With no host at all, the group keeps the record.
        for each in [inventory.get_host(host["gpu_node_name"]) for host in hosts] or [inventory.groups["gpu_hosts"]]:
            each.set_variable(LISTED_BY, [*each.vars.get(LISTED_BY, []), {"source": str(path), **listed._asdict()}])

    def _decrypt(self, file: str) -> Kubeconfig:
        try:
            content = yaml.safe_load(str(self.loader.get_text_file_contents(file)))
        except AnsibleError:
            raise AnsibleParserError(
                f"The kubeconfig {file} is encrypted with Ansible Vault, and no password that was given opens it. "
                "Pass --ask-vault-pass or --vault-password-file."
            ) from None
        except yaml.YAMLError:  # Its text quotes the file.
            content = None
        if not isinstance(content, dict) or not content:
            raise AnsibleParserError(f"What is encrypted in {file} is not a valid kubeconfig.")
        return content

    def _hosts(self, kubeconfig: Kubeconfig, cluster: Cluster, path: str, may_reuse: bool) -> list[dict[str, Any]]:
        if not self.get_option("cache"):
            return self._read_hosts(ApiClient(kubeconfig, cluster.context))
        # One file can mean another cluster at each run, and must not get the last one's hosts.
        question = json.dumps([*cluster, self.get_option("label_selector"), self.get_option("address_types")])
        key = f"{self.get_cache_key(path)}_{hashlib.sha256(question.encode()).hexdigest()[:16]}"
        if not may_reuse or self.cache.get(key) is None:
            self.cache[key] = self._read_hosts(ApiClient(kubeconfig, cluster.context))
        return list(self.cache[key])

    def _read_hosts(self, client: ApiClient) -> list[dict[str, Any]]:
        query = {"labelSelector": self.get_option("label_selector") or ""}
        try:
            gpu_nodes = {each["metadata"]["name"]: each for each in client.items(f"{GPU_API}/gpunodes")}
            return [
                host_variables(gpu_nodes[node["metadata"]["name"]], node, self.get_option("address_types"))
                for node in client.items("/api/v1/nodes", query)
                if node["metadata"]["name"] in gpu_nodes
            ]
        finally:
            client.close()

    def _add_host(self, variables: dict[str, Any]) -> None:
        # Ansible templates only strings that are marked as trusted, and nothing from the cluster is.
        name, strict = variables["gpu_node_name"], self.get_option("strict")
        for group in groups_of(variables):
            self.inventory.add_host(name, self.inventory.add_group(group))
        for key, value in variables.items():
            self.inventory.set_variable(name, key, value)
        self._set_composite_vars(self.get_option("compose"), variables, name, strict)
        self._add_host_to_composed_groups(self.get_option("groups"), variables, name, strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), variables, name, strict)
