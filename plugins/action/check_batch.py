"""Stop after a batch that lost too many hosts. Internal to the collection's playbooks.

Ansible's max_fail_percentage does not count a host that stopped answering, as one may after a driver change.
"""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from ..plugin_utils.inventory_checks import inventory_of


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        play = self._task.get_play()
        # During a batch, the inventory answers with that batch's hosts alone.
        batch = [host.name for host in inventory_of(self._task).get_hosts(play.hosts)]
        lost = sorted(set(batch) - set(task_vars["ansible_play_batch"]))
        if "agent_cluster" in task_vars:
            # A host that was down before the batch began says nothing about the change.
            lost = [name for name in lost if "agent_host" in task_vars["hostvars"][name]]
        if 100 * len(lost) > play.max_fail_percentage * len(batch):
            raise AnsibleActionFail(
                f"{len(lost)} of this batch's {len(batch)} hosts failed or stopped answering: {', '.join(lost)}. "
                "That is more than gpu_max_fail_percentage allows, so the later batches were left as they are."
            )
        return {"changed": False}
