"""Mistakes that Ansible only warns of, after which a play would run without the variables that name its cluster."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.inventory.manager import IGNORED, split_host_pattern
from ansible.utils.path import unfrackpath

ANSIBLES_DEFAULT_SOURCE = "/etc/ansible/hosts"


def inventory_of(task: Any) -> Any:
    """Ansible has no public way from a plugin to its InventoryManager."""
    return task.get_variable_manager()._inventory


def refuse_unread_sources(inventory: Any) -> None:
    read = set(inventory._inventory.processed_sources)
    for source in filter(None, inventory._sources):
        if source == ANSIBLES_DEFAULT_SOURCE and not os.path.exists(source):
            continue
        for name in [source] if "," in source and not os.path.exists(source) else _files(source):
            if name not in read:
                cause = "could not be read; the warnings above say why" if os.path.exists(name) else "does not exist"
                raise AnsibleActionFail(
                    f"The inventory {name} {cause}. Without it this run could change the wrong cluster. "
                    "Correct it or leave it out, and run this again."
                )


def refuse_mistyped_pattern(inventory: Any, variable: str, pattern: str) -> None:
    def matches(term: str) -> bool:
        return bool(inventory.get_hosts(term, ignore_limits=True, ignore_restrictions=True))

    # Each term by itself too: a mistyped "!prod" would leave prod in.
    terms = [term.lstrip("!&") for term in split_host_pattern(pattern)] or [pattern]
    unknown = [term for term in terms if not term.strip(", ") or (term not in inventory.groups and not matches(term))]
    if unknown or not matches(pattern):
        groups = ", ".join(sorted(name for name, group in inventory.groups.items() if group.get_hosts()))
        raise AnsibleActionFail(
            f"{variable} is '{pattern}', and '{unknown[0] if unknown else pattern}' matches no host. "
            + (f"Name a host, or one of these groups: {groups}." if groups else "The inventory has none: leave it out.")
        )


def _files(source: str) -> Iterator[str]:
    """The files that Ansible tries for a source, under the names that it records."""
    path = source if "," in source else unfrackpath(source, follow=False)
    if not os.path.isdir(path):
        yield path
        return
    for name in sorted(os.listdir(path)):
        if not IGNORED.search(os.fsencode(name)):
            yield from _files(os.path.join(path, name))
