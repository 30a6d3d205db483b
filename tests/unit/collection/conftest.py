"""Make the collection importable under the name that Ansible gives it."""

import sys
from pathlib import Path
from types import ModuleType

for name in ("ansible_collections", "ansible_collections.gpuhold", "ansible_collections.gpuhold.k8s"):
    if name not in sys.modules:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(Path(__file__).parents[3])] if name.endswith("k8s") else []
