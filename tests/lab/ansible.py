"""The real ansible-playbook and ansible, run on this checkout with a configuration of their own."""

import itertools
import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from lab.errors import LabError
from lab.process import Process

CHECKOUT = Path(__file__).resolve().parents[2]
SCRIPTS = Path(sys.executable).parent
BYTECODE = CHECKOUT / ".cache/bytecode"
RUN_TIMEOUT = 300

Variables = Mapping[str, object]


@dataclass(frozen=True)
class Run:
    returncode: int
    output: str

    @property
    def recap(self) -> dict[str, dict[str, int]]:
        """The PLAY RECAP's counts (ok, changed, failed and so on) by host."""
        rows = re.findall(r"^(\S+)\s+: (ok=.*)$", self.output.rpartition("PLAY RECAP")[2], re.MULTILINE)
        return {host: {key: int(count) for key, count in re.findall(r"(\w+)=(\d+)", row)} for host, row in rows}

    @property
    def changed(self) -> int:
        if not self.recap:
            raise LabError(f"Ansible printed no recap:\n{self.output}")
        return sum(counts["changed"] for counts in self.recap.values())

    @property
    def result(self) -> dict[str, Any]:
        """What the module of an ad hoc run on one host returned."""
        start = re.search(r"^\S+ \| \S+ => ", self.output, re.MULTILINE)
        if not start:
            raise LabError(f"Ansible printed no module result:\n{self.output}")
        return dict(json.JSONDecoder().raw_decode(self.output, start.end())[0])


class Ansible:
    """`variables` apply to every host. `hosts` is the group `gpu_hosts`: each host's variables by its name.

    `scripts` is the folder with Ansible's commands, and `source` the collection that they find.
    """

    def __init__(
        self,
        folder: Path,
        kubeconfig: Path | None = None,
        timeout: float = RUN_TIMEOUT,
        scripts: Path = SCRIPTS,
        source: Path = CHECKOUT,
    ) -> None:
        self.scripts = scripts
        self.folder = folder
        self.timeout = timeout
        self.variables: dict[str, object] = {"gpu_kubeconfig": kubeconfig} if kubeconfig else {}
        self.hosts: dict[str, Variables] = {}
        self.inventory = folder / "inventory.yml"
        self._run_numbers = itertools.count(1)

        collection = folder / "collections/ansible_collections/gpuhold/k8s"
        collection.parent.mkdir(parents=True)
        collection.symlink_to(source)
        config = folder / "ansible.cfg"
        config.write_text(
            "[defaults]\n"
            f"inventory = {self.inventory}\n"
            f"collections_path = {folder / 'collections'}\n"
            f"remote_tmp = {folder / 'tmp'}\n"
            "nocolor = true\nnocows = true\n"
            # The default wakes Ansible a thousand times a second while it waits for a task.
            "internal_poll_interval = 0.01\n"
            "[connection]\npipelining = true\n"
        )
        BYTECODE.mkdir(parents=True, exist_ok=True)
        self.env = {
            "ANSIBLE_CONFIG": str(config),
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(Path(__file__).with_name("quick_ansible")),
            "ZIP_BYTECODE": str(BYTECODE),
        }

    def playbook(
        self,
        name: str | Path,
        *flags: str,
        variables: Variables | None = None,
        check: bool = True,
        env: Mapping[str, str] | None = None,
    ) -> Run:
        """Run a playbook by name or path, with extra variables. With `check`, a failed run raises."""
        return self.run("ansible-playbook", str(name), "-e", _json(variables or {}), *flags, check=check, env=env)

    def tasks(self, tasks: list[Variables], *flags: str, hosts: str = "localhost", check: bool = True) -> Run:
        """Run these tasks as one play, which is much quicker than an ad hoc run for each."""
        play = self.folder / "play.yml"
        play.write_text(_yaml([{"hosts": hosts, "gather_facts": False, "tasks": tasks}]))
        return self.playbook(play, *flags, check=check)

    def module(
        self, name: str, arguments: Variables | None = None, *flags: str, host: str = "localhost", check: bool = True
    ) -> Run:
        return self.run("ansible", host, "-m", name, "-a", _json(arguments or {}), *flags, check=check)

    def run(self, program: str, *arguments: str, check: bool = True, env: Mapping[str, str] | None = None) -> Run:
        self.write_inventory()
        log = self.folder / f"{program}-{next(self._run_numbers)}.log"
        process = Process([self.scripts / program, *arguments], log, self.env | dict(env or {}))
        try:
            process.start()
            run = Run(process.wait(self.timeout), log.read_text())
        finally:
            if process.running:
                # Ansible's workers are in sessions of their own, and only it can end them.
                process.terminate()
            process.kill()
        if check and run.returncode:
            raise LabError(f"{program} {arguments[0]} exited with status {run.returncode}:\n{run.output}")
        return run

    def write_inventory(self) -> None:
        local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        hosts = {name: local | dict(variables) for name, variables in self.hosts.items()}
        for variables in hosts.values():
            # A simulated host is this machine, whose systemd, /etc and /opt are not the lab's to touch.
            if variables["ansible_connection"] == "local":
                variables["agent_manage_host"] = False
        shared = {"agent_mode": "none"} | self.variables
        self.inventory.write_text(_yaml({"all": {"vars": shared, "children": {"gpu_hosts": {"hosts": hosts}}}}))


def _json(value: object) -> str:
    return json.dumps(value, default=os.fspath)


def _yaml(value: object) -> str:
    return yaml.safe_dump(json.loads(_json(value)), sort_keys=False)
