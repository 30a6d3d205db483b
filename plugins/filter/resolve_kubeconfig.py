"""Make a kubeconfig's path mean what it meant where ansible-playbook was typed."""

from __future__ import annotations

DOCUMENTATION = r"""
name: resolve_kubeconfig
short_description: Make a kubeconfig's path absolute
version_added: 0.1.0
description:
  - Modules run in the playbook's folder, which for this collection's playbooks is inside the collection.
    This filter resolves a relative path against the folder where Ansible was started instead.
  - An empty input stands for E(K8S_AUTH_KUBECONFIG), else E(KUBECONFIG). A dictionary is returned as it is.
author: The gpuhold maintainers (!UNKNOWN)
options:
  _input:
    description: A path, several paths joined by colons, a dictionary, or nothing.
    type: raw
    required: true
"""

EXAMPLES = r"""
kubeconfig: "{{ 'admin.conf' | gpuhold.k8s.resolve_kubeconfig }}"
"""

RETURN = r"""
_value:
  description: A value for the C(kubeconfig) option of this collection's modules.
  type: raw
"""

import os
from typing import Any


def resolve_kubeconfig(kubeconfig: Any) -> Any:
    kubeconfig = kubeconfig or os.environ.get("K8S_AUTH_KUBECONFIG") or os.environ.get("KUBECONFIG") or None
    # A file's text is left for the module to refuse without showing it.
    if not isinstance(kubeconfig, str) or "\n" in kubeconfig.strip() or kubeconfig.lstrip().startswith("{"):
        return kubeconfig
    paths = filter(None, kubeconfig.strip().split(os.pathsep))
    return os.pathsep.join(os.path.abspath(os.path.expanduser(path)) for path in paths)


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"resolve_kubeconfig": resolve_kubeconfig}
