"""Find the one cluster that a role is about to act on, or refuse. Internal to the collection's roles."""

from __future__ import annotations

import json
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from ..module_utils.gpuhold_host.api_errors import ClusterError
from ..module_utils.gpuhold_host.kubeconfig import Cluster, find_cluster
from ..plugin_utils.cluster_choices import Choice, Choices
from ..plugin_utils.inventory_checks import inventory_of, refuse_unread_sources


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False
    _VALID_ARGS = frozenset({"role", "previous"})

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        refuse_unread_sources(inventory_of(self._task))
        role, acting = self._task.args["role"], task_vars["inventory_hostname"]
        self._refuse_unfit_play(role, task_vars)
        choices = Choices(self._task, self._templar, role)
        found: dict[str, Cluster] = {}
        clusters: dict[str, Cluster] = {}
        everyone = list(choices.of_run(acting, task_vars["ansible_play_batch"]))
        for who, choice in everyone:
            if (key := json.dumps(choice, default=str)) not in found:
                found[key] = _cluster_of(choice, f"For {who}: " if found else "")
            clusters[who] = found[key]
        own, target = choices.members[acting], clusters[f"host {acting}"]

        for who, cluster in (clusters | choices.listings).items():
            if cluster.server != target.server:
                raise AnsibleActionFail(
                    f"One run acts on one cluster, but host {acting} has {target}, and {who} has {cluster}. "
                    "Choose one cluster's hosts with -e gpu_hosts_pattern=GROUP, or give each cluster an inventory "
                    "of its own. Without hosts, set gpu_kubeconfig and gpu_context for the group all or with -e."
                )
        for _, choice in everyone:
            _refuse_unexpected(choice.expected, target)

        # The kubeconfig whose current context decided, which another terminal can switch in the middle of a run.
        followed = None if own.context or isinstance(own.kubeconfig, dict) else own.kubeconfig or "default"
        previous = self._task.args["previous"]
        if followed and previous.get("followed") == followed and previous["server"] != target.server:
            raise AnsibleActionFail(
                f"The current context changed during this run, from {previous['title']} to {target}. "
                "Set gpu_context, and run this again."
            )
        # Hosts may reach the one cluster through kubeconfigs of their own.
        contexts = {name: clusters[f"host {name}"].context for name in choices.members}
        named = {**target._asdict(), "title": str(target)}
        return {"changed": False, "role": role, "contexts": contexts, "followed": followed, **named}

    def _refuse_unfit_play(self, role: str, task_vars: Any) -> None:
        strategy, batch = self._task.get_play().strategy, task_vars["ansible_play_batch"]
        if role == "agent" and len(batch) > 1 and strategy.endswith(("free", "host_pinned")):
            raise AnsibleActionFail(
                f"The role agent compares the hosts with each other, which the strategy {strategy} does not allow. "
                "Give this play strategy: linear."
            )
        gpu_hosts = set(task_vars["groups"].get("gpu_hosts", [])) & set(task_vars["ansible_play_hosts_all"])
        if gpu_hosts and task_vars["ansible_play_hosts"] == ["localhost"] and "localhost" not in gpu_hosts:
            raise AnsibleActionFail(
                "Every GPU host has failed, and localhost lacks their variables. Cure what failed, and run this again."
            )


def _cluster_of(choice: Choice, prefix: str) -> Cluster:
    try:
        return find_cluster(choice.kubeconfig, choice.context)
    except ClusterError as error:
        raise AnsibleActionFail(f"{prefix}{error}") from None


def _refuse_unexpected(expected: str, target: Cluster) -> None:
    if expected and expected != target.context and expected.rstrip("/").lower() != target.server.lower():
        raise AnsibleActionFail(
            f"gpu_expected_cluster is {expected}, but this run would act on {target}. "
            "Set gpu_kubeconfig and gpu_context to that cluster, or correct gpu_expected_cluster."
        )
