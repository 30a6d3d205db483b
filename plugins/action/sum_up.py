"""Say how the cluster stands after a run, and what to do next. Internal to the collection's playbooks."""

from __future__ import annotations

from contextlib import closing
from tempfile import TemporaryDirectory
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.gpuhold_host.api_client import GPU_API, ApiClient, ClusterError, KindNotServedError
from ..plugin_utils.summary import Standing, still_on_sale, summary


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False
    _VALID_ARGS = frozenset({"playbook", "kubeconfig", "pending_reports"})

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return {"changed": False, "msg": self._lines(task_vars), "_ansible_verbose_always": True}

    def _lines(self, task_vars: Any) -> list[str]:
        target = task_vars.get("gpu_target", {})
        if "server" not in target:
            return ["No task that reaches the cluster has run. --list-tags shows this playbook's tags."]
        title = f"{'Only checked' if self._task.check_mode else 'Ran on'} the cluster of {target['title']}"
        standing = Standing(
            self._task.args["playbook"],
            checked=self._task.check_mode,
            failed_hosts=sorted(set(task_vars["ansible_play_hosts_all"]) - set(task_vars["ansible_play_hosts"])),
            warnings=_warnings_so_far(task_vars),
        )
        context = target["contexts"].get(task_vars["inventory_hostname"], target["context"])
        try:
            with (
                TemporaryDirectory() as keys,
                closing(ApiClient(self._task.args["kubeconfig"], context, key_folder=keys)) as client,
            ):
                self._read(client, standing, task_vars)
        except KindNotServedError:
            standing.installed = False
        except ClusterError as error:
            # The work is done, so this is no reason to fail.
            return [title, f"It could not be read for a summary: {error}"]
        standing.reports |= self._task.args["pending_reports"]
        if standing.checked:
            standing.classes += task_vars.get("catalog_plan", {}).get("classes", [])
        return [title, *summary(standing)]

    def _read(self, client: ApiClient, standing: Standing, task_vars: Any) -> None:
        gpu_nodes = client.items(f"{GPU_API}/gpunodes")
        standing.reports = {item["metadata"]["name"]: item.get("status", {}) for item in gpu_nodes}
        classes = client.items(f"{GPU_API}/gpuclasses")
        standing.classes = [item for item in classes if "deletionTimestamp" not in item["metadata"]]
        if standing.playbook == "offboard":
            matches = task_vars.get("agent_cluster", {}).get("node_names", {})
            names = {matches.get(host) for host in task_vars["ansible_play_hosts"]}
            standing.reports = {name: each for name, each in standing.reports.items() if name not in names}
            nodes = (node for node in client.items("/api/v1/nodes") if node["metadata"]["name"] in names)
            for warning in still_on_sale(nodes, standing.classes):
                self._display.warning(warning)
                standing.warnings.insert(0, warning)


def _warnings_so_far(task_vars: Any) -> list[str]:
    hostvars = task_vars["hostvars"]
    results = [
        hostvars["localhost"]["ansible_facts"]["gpu_run"],
        hostvars[task_vars["inventory_hostname"]].get("catalog_plan", {}),
        *(hostvars[host].get("agent_report", {}) for host in task_vars["ansible_play_hosts"]),
    ]
    return [str(warning) for result in results for warning in result.get("warnings", ())]
