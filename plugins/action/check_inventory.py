"""Refuse an inventory or a host pattern that is not what the user meant. Internal to the collection's playbooks."""

from __future__ import annotations

from typing import Any

from ansible import constants, context
from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from ..plugin_utils.batches import fail_percentage, serial
from ..plugin_utils.ignored_variables import ignored_variables
from ..plugin_utils.inventory_checks import inventory_of, refuse_mistyped_pattern, refuse_unread_sources

PATTERN_VARIABLES = ("gpu_hosts_pattern", "image_hosts_pattern")
SITE_TAGS = ("install", "binder", "onboard", "agent", "passthrough", "catalog")
TAGS = (*SITE_TAGS, "image", "inventory", "maintenance", "offboard", "render", "uninstall")
ANSIBLES_TAGS = ("all", "always", "never", "tagged", "untagged")


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False
    _VALID_ARGS = frozenset({"roles", "default_serial"})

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
        _refuse_unknown_tags([*task_vars["ansible_run_tags"], *task_vars["ansible_skip_tags"]])

        roles = self._task.args["roles"]
        warnings = ignored_variables(self._task, roles, task_vars["ansible_play_hosts"])
        run: dict[str, Any] = {"warnings": warnings}
        if "agent" in roles:
            run["serial"] = serial(self._first_value("gpu_serial", task_vars))
            run["max_fail_percentage"] = fail_percentage(self._first_value("gpu_max_fail_percentage", task_vars))
        elif "default_serial" in self._task.args:
            given = self._first_value("gpu_serial", task_vars)
            run["serial"] = serial(self._task.args["default_serial"] if given in (None, "", []) else given)
        for warning in warnings:
            self._display.warning(warning)
        return {"changed": False, "ansible_facts": {"gpu_run": run}}

    def _first_value(self, variable: str, task_vars: Any) -> Any:
        """A limit that only some hosts have is still meant for the run."""
        if variable in task_vars:
            return self._templar.template(task_vars[variable])
        everyone = (task_vars["hostvars"][name] for name in (*task_vars["ansible_play_hosts"], "localhost"))
        return next((variables[variable] for variables in everyone if variable in variables), None)


def _refuse_unknown_tags(given: list[str]) -> None:
    # A user's playbook that imports ours may have tags of its own.
    only_ours = all(name.startswith("gpuhold.k8s.") for name in context.CLIARGS["args"])
    # Those in ansible.cfg are meant for other playbooks too.
    known = {*TAGS, *ANSIBLES_TAGS, *constants.TAGS_RUN, *constants.TAGS_SKIP}
    if only_ours and (unknown := sorted(set(given) - known)):
        raise AnsibleActionFail(f"No task has the tag {unknown[0]}. The tags of site are {', '.join(SITE_TAGS)}.")
