"""The checkout as the collection that Ansible would load."""

import sys
from pathlib import Path
from types import ModuleType


def make_importable() -> None:
    """Under the name that Ansible gives it."""
    for name in ("ansible_collections", "ansible_collections.gpuhold", "ansible_collections.gpuhold.k8s"):
        if name not in sys.modules:
            sys.modules[name] = ModuleType(name)
            sys.modules[name].__path__ = [str(Path(__file__).parents[2])] if name.endswith("k8s") else []
