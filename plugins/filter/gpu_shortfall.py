"""Compare a host's GPU facts with what it had before its maintenance."""

from __future__ import annotations

DOCUMENTATION = r"""
name: gpu_shortfall
short_description: Say what a host lacks of the GPUs that it had
version_added: 0.2.0
description:
  - For the C(until) of a task that waits for a host's cards after a reboot.
author: The gpuhold maintainers (!UNKNOWN)
positional: expected
options:
  _input:
    description: The host's C(ansible_facts.gpu), from M(gpuhold.k8s.gpu_facts).
    type: dict
    required: true
  expected:
    description: What M(gpuhold.k8s.gpu_maintenance) returned under that name.
    type: dict
    required: true
"""

EXAMPLES = r"""
until: found.ansible_facts.gpu | gpuhold.k8s.gpu_shortfall(begun.expected) == []
"""

RETURN = r"""
_value:
  description: One phrase for each thing that is missing.
  type: list
  elements: str
"""

from typing import Any

from ..module_utils.node_stock import host_shortfall


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"gpu_shortfall": host_shortfall}
