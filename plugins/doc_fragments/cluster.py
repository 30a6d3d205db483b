"""Documentation of the options in module_utils/cluster_module.py."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kubeconfig:
    description:
      - The path of a kubeconfig file, or its content as a dictionary.
      - If unset, E(K8S_AUTH_KUBECONFIG), E(KUBECONFIG), C(~/.kube/config) and the pod's ServiceAccount are tried
        in that order.
    type: raw
  context:
    description:
      - The kubeconfig context to use.
      - If unset, E(K8S_AUTH_CONTEXT), then the kubeconfig's current context.
    type: str
requirements:
  - kubernetes >= 37
"""
