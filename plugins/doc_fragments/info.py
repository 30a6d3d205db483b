"""What the modules built on module_utils/info_module.py have in common."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Changes nothing in any mode.
    support: full
notes:
  - It runs C(kubectl-gpu), which comes with gpuhold's Python package. C(kubectl) itself is not needed.
  - A kubeconfig that is given as a dictionary is in a private temporary file while that runs.
requirements:
  - gpuhold
"""
