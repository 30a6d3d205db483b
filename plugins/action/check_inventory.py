"""Refuse an inventory or a host pattern that is not what the user meant. Internal to the collection's playbooks."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from ..plugin_utils.inventory_checks import inventory_of, refuse_mistyped_pattern, refuse_unread_sources

PATTERN_VARIABLES = ("gpu_hosts_pattern", "image_hosts_pattern")


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        inventory = inventory_of(self._task)
        refuse_unread_sources(inventory)
        # A play's hosts are chosen before any host's variables are read.
        seen_by_plays = self._task.get_variable_manager().get_vars(play=self._task.get_play())
        for variable in filter(task_vars.__contains__, PATTERN_VARIABLES):
            value = self._templar.template(task_vars[variable])
            pattern = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            if variable in seen_by_plays:
                refuse_mistyped_pattern(inventory, variable, pattern)
            elif pattern != "gpu_hosts":
                raise AnsibleActionFail(f"{variable} has no effect in the inventory. Pass -e {variable}={pattern}.")
        return {"changed": False}
