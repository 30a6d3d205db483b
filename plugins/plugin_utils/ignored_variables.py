"""Variables that are set where a role that runs once for the cluster never looks."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from ansible.inventory.host import Host

from .inventory_checks import inventory_of

ROLES = Path(__file__).parents[2] / "roles"


def ignored_variables(task: Any, roles: Sequence[str], hosts: Sequence[str]) -> list[str]:
    """A warning for each such variable. The roles take the variables of the first host."""
    if not roles:
        return []
    inventory = inventory_of(task)

    def variables_of(host: Any) -> Any:
        return task.get_variable_manager().get_vars(play=task.get_play(), host=host)

    used = variables_of(inventory.get_host(hosts[0]))
    names = [name for role in roles for name in _variables_of_role(role)]
    ignored: dict[str, str] = {}

    # localhost has none of the GPU hosts' groups, so only what it adds to "all" counts.
    anyone = Host("a member")
    anyone.add_group(inventory.groups["all"])
    shared, local = variables_of(anyone), variables_of(inventory.get_host("localhost"))
    for name in names if "localhost" not in hosts else []:
        if name in local and local[name] != shared.get(name) and local[name] != used.get(name):
            ignored[name] = "localhost"

    # Each host has an agent of its own, but there is only one namespace for them.
    for_the_cluster = [name for name in names if not name.startswith("agent_") or name == "agent_namespace"]
    for host in hosts[1:]:
        own = variables_of(inventory.get_host(host))
        for name in for_the_cluster:
            if name in own and own[name] != used.get(name):
                ignored.setdefault(name, host)
    return [
        f"{name} of {host} is ignored: the cluster's steps take the variables of {hosts[0]}. "
        "Set it for the group all, or for a group that has all the cluster's hosts."
        for name, host in ignored.items()
    ]


def _variables_of_role(role: str) -> list[str]:
    defaults = yaml.safe_load((ROLES / role / "defaults/main.yml").read_text())
    # Those that choose the cluster may differ, and are checked for naming the same one.
    return [name for name in defaults if not name.endswith(("_kubeconfig", "_context"))]
