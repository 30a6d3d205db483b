"""Make a path mean what it meant where ansible-playbook was typed."""

from __future__ import annotations

DOCUMENTATION = r"""
name: local_path
short_description: Make a path on the control node absolute
version_added: 0.1.0
description:
  - Ansible resolves a relative path against the playbook's folder, which for this collection's playbooks is inside the
    collection. This filter resolves it against the folder where Ansible was started, and expands C(~).
author: The gpuhold maintainers (!UNKNOWN)
options:
  _input:
    description: A path.
    type: str
    required: true
"""

EXAMPLES = r"""
dest: "{{ 'manifests' | gpuhold.k8s.local_path }}"
"""

RETURN = r"""
_value:
  description: The absolute path.
  type: str
"""

import os
from typing import Any


def local_path(path: object) -> str:
    return os.path.abspath(os.path.expanduser(str(path).strip()))


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"local_path": local_path}
