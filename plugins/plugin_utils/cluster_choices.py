"""Everything in an inventory that has a say in which cluster a role acts on."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ansible.constants import LOCALHOST
from ansible.errors import AnsibleActionFail, AnsibleUndefinedVariable
from ansible.inventory.host import Host

from ..filter.resolve_kubeconfig import resolve_kubeconfig
from ..module_utils.gpuhold_host.kubeconfig import Cluster, Kubeconfig
from .inventory_checks import inventory_of

# Set by the inventory plugin gpu_nodes.
LISTED_BY = "gpu_listed_by"


class Choice(NamedTuple):
    """What a host's variables say. Empty means that they leave it open."""

    kubeconfig: Kubeconfig
    context: str
    expected: str


class Choices:
    """A role's variables as Ansible would give them to each host, with all its rules of precedence."""

    def __init__(self, task: Any, templar: Any, role: str) -> None:
        self._task, self._templar, self._role = task, templar, role
        self._inventory = inventory_of(task)
        self._by_groups: dict[frozenset[Any], Choice] = {}
        # Filled by of_run: the choice of each host in the run, and the clusters that gpu_nodes files listed.
        self.members: dict[str, Choice] = {}
        self.listings: dict[str, Cluster] = {}

    def of_run(self, acting: str, batch: Sequence[str]) -> Iterator[tuple[str, Choice]]:
        """Who chooses what, beginning with the host whose variables the role uses."""
        gpu_hosts = self._inventory.get_groups_dict().get("gpu_hosts", [])
        # The playbooks add localhost so that they run without hosts. It has none of the groups' variables.
        hosts = [name for name in batch if name not in LOCALHOST or name in gpu_hosts]
        for name in dict.fromkeys([acting, *hosts]):
            host = self._inventory.get_host(name)
            self.members[name] = self._of_member(host)
            yield f"host {name}", self.members[name]
            yield from self._of_rival_groups(host)

        # Those outside the run count only if they make a choice of their own, which the run would ignore.
        default = self._of_groups([])
        outsiders = [self._inventory.get_host("localhost")]
        if not hosts and self._of_host(outsiders[0]) == default:
            outsiders += self._inventory.hosts.values()
            for each in (*self._inventory.groups.values(), *self._inventory.hosts.values()):
                self._note_listings(each.vars)
            for name, group in self._inventory.groups.items():
                if (choice := self._of_groups([group])) != default:
                    yield f"group {name}", choice
        for host in outsiders:
            if not (hosts and host.name in gpu_hosts) and (choice := self._of_host(host)) != default:
                yield f"host {host.name}", choice

    def _of_member(self, host: Any) -> Choice:
        variables = self._variables(host)
        choice = self._choice(variables)
        self._note_listings(variables)
        # The roles' defaults would take a reference to an undefined variable for no choice at all.
        for field in ("kubeconfig", "context", "expected_cluster"):
            try:
                self._evaluate(variables, f"gpu_{field}")
            except AnsibleUndefinedVariable as error:
                raise AnsibleActionFail(f"The gpu_{field} of host {host.name} has no value.") from error
        return choice

    def _of_rival_groups(self, host: Any) -> Iterator[tuple[str, Choice]]:
        """Ansible makes one host of two clusters' "gpu-2", and settles their groups' variables by the alphabet."""
        for field in ("kubeconfig", "context"):
            setters = [group for group in host.get_groups() if self._sets(group, field)]
            rivals = [group for group in setters if not any(group in other.get_ancestors() for other in setters)]
            for group in rivals if len(rivals) > 1 else []:
                as_member = self._host_in([each for each in host.get_groups() if each not in rivals] + [group], host)
                yield f"host {host.name} in group {group.name}", self._of_host(as_member)

    def _sets(self, group: Any, field: str) -> bool:
        own, inherited = self._of_groups([group]), self._of_groups(group.parent_groups)
        return bool(getattr(own, field) != getattr(inherited, field))

    def _of_groups(self, groups: Sequence[Any]) -> Choice:
        key = frozenset(groups)
        if key not in self._by_groups:
            # Named like localhost only afterwards, so that it gets none of localhost's own variables.
            names = dict.fromkeys(["inventory_hostname", "inventory_hostname_short"], "localhost")
            self._by_groups[key] = self._choice(self._variables(self._host_in(groups, Host("a member"))) | names)
        return self._by_groups[key]

    def _host_in(self, groups: Sequence[Any], original: Any) -> Any:
        """A copy of a host with other groups. The inventory does not learn of it."""
        host = Host(original.name)
        host.vars = original.vars
        for group in groups:
            host.add_group(group)
        return host

    def _of_host(self, host: Any) -> Choice:
        return self._choice(self._variables(host))

    def _variables(self, host: Any) -> Any:
        return self._task.get_variable_manager().get_vars(play=self._task.get_play(), host=host, task=self._task)

    def _choice(self, variables: Any) -> Choice:
        values = dict.fromkeys([f"{self._role}_kubeconfig", f"{self._role}_context", "gpu_expected_cluster"])
        for name in values:
            # A group's variable may refer to one that only its real hosts have.
            with suppress(AnsibleUndefinedVariable):
                values[name] = self._evaluate(variables, name)
        kubeconfig, context, expected = values.values()
        if not isinstance(kubeconfig, (str, dict, type(None))):
            raise AnsibleActionFail("kubeconfig must be a path or a dictionary.")
        context = _text(context) or os.environ.get("K8S_AUTH_CONTEXT", "")
        return Choice(resolve_kubeconfig(kubeconfig), context, _text(expected))

    def _evaluate(self, variables: Any, name: str) -> Any:
        return self._templar.copy_with_new_env(available_variables=variables).template(variables.get(name))

    def _note_listings(self, variables: Any) -> None:
        for each in variables.get(LISTED_BY, []):
            self.listings[f"the inventory {each['source']}"] = Cluster(each["context"], each["server"])


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()
