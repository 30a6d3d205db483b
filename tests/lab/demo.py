"""The story that `make demo` tells: find the GPUs, reserve most for one tenant, sell the rest to another, bill both."""

import os
import shlex
import signal
import textwrap
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from rich.console import Console
from rich.text import Text

from lab import hosts, objects, on_demand, workloads
from lab.ansible import SCRIPTS, Ansible
from lab.api import Api
from lab.binaries import binaries_folder
from lab.binder import Binder, external_mode
from lab.control_plane import ControlPlane
from lab.errors import LabError
from lab.plugin import Plugin
from lab.ports import free_port
from lab.process import isolated_environment, tail
from lab.waiting import wait_for

FLEET = {"gpu-1": hosts.h100_host, "gpu-2": hosts.h100_host, "gpu-3": hosts.l40s_host, "gpu-4": hosts.a10_vgpu_host}
# The name that the playbook gives to the class.
H100 = "h100-sxm5-80gb"
PRICE = {"currency": "EUR", "perHour": "2.49", "onDemandPerHour": "3.99", "spotPerHour": "1.59"}
# Two spot pods need this long to cost a cent.
SPOT_SECONDS = 3
GPUS_OF_A_POD = 2
WIDEST = 100

console = Console(highlight=False, markup=False)


@dataclass(frozen=True)
class Cluster:
    plane: ControlPlane
    ansible: Ansible
    binder: Binder


def run(folder: Path, cleanup: ExitStack) -> Cluster:
    """Whatever it starts is stopped by `cleanup`."""
    binaries_folder()  # A first download shows its own progress, which a spinner would draw over.
    with _step("Start etcd, kube-apiserver, kube-scheduler and kube-controller-manager"):
        plane = cleanup.enter_context(ControlPlane(folder, scheduler=True, controller_manager=True, audit=False))
    api, webhook_port = plane.api, free_port()
    ansible = Ansible(folder / "ansible", plane.kubeconfig)
    ansible.variables |= external_mode(webhook_port) | {"binder_raw_resource_names": "on-demand"}

    with _step(f"Simulate {len(FLEET)} GPU hosts"):
        for name, build in FLEET.items():
            ansible.hosts[name] = cleanup.enter_context(build(name, folder / "hosts", api)).variables
        for tenant in ("acme", "globex"):
            api.create(objects.namespace(tenant))

    with _step("ansible-playbook gpuhold.k8s.site"):
        site = ansible.playbook("gpuhold.k8s.site")
    for host, counts in site.recap.items():
        totals = "  ".join(f"{key}={counts[key]}" for key in ("ok", "changed", "failed"))
        _detail(f"{host:<10} {totals}")

    with _step("Put prices on the H100s, allow spot, and start gpu-binder in on-demand mode"):
        api.patch("GPUClass", H100, {"spec": {"price": PRICE, "spot": True}})
        binder = cleanup.enter_context(Binder(plane, on_demand.FLAG, webhook_port=webhook_port))
        wait_for(lambda: all("status" in each for each in api.list("GPUClass")), "the classes' free counts")

    _show(plane, "classes", "what the playbook found and published")
    _reserve(plane)
    _sell_the_rest(plane)
    _resell_idle_gpus(plane)
    _show(plane, "usage --cost --by namespace,type", "the bill for these few seconds")
    console.print()
    return Cluster(plane, ansible, binder)


def stay_up(cluster: Cluster) -> None:
    """Returns only by raising: on Ctrl-C, or when a part of the lab has ended."""
    plane = cluster.plane
    console.print("The lab is up until Ctrl-C. In another terminal:\n", style="bold")
    for command in (
        f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
        f"export ANSIBLE_CONFIG={shlex.quote(cluster.ansible.env['ANSIBLE_CONFIG'])}",
        f'export PATH={shlex.quote(f"{binaries_folder()}:{SCRIPTS}")}:"$PATH"',
        "kubectl gpu nodes",
        "kubectl gpu drain-preview gpu-1",
        "kubectl gpu doctor",
        "kubectl scale deployment serve -n acme --replicas 0",
        "kubectl gpu release team -n acme                  # globex's other pods get its GPUs",
        "ansible-playbook gpuhold.k8s.site                 # changes nothing",
    ):
        console.print(f"  {command}", soft_wrap=True)
    console.print(f"\nLogs are in {plane.logs}", soft_wrap=True)
    while True:
        for process in (plane.etcd, plane.apiserver, plane.scheduler, plane.controller_manager, cluster.binder):
            if not process.running:
                raise LabError(f"{process.log.stem} has ended. The end of its log:\n{tail(process.log)}")
        time.sleep(1)


def _show(plane: ControlPlane, command: str, comment: str) -> None:
    """Print what a terminal would show. The plugin runs in this process, which saves a second each time."""
    console.print(Text.assemble("\n", (f"$ kubectl gpu {command}", "bold cyan"), (f"   # {comment}", "dim")))
    terminal = {"FORCE_COLOR": "1", "COLUMNS": str(min(console.width, WIDEST))}
    with patch.dict(os.environ, isolated_environment(plane.folder) | terminal, clear=True):
        result = Plugin(plane.kubeconfig)(command)
    console.print(Text.from_ansi((result.out + result.err).rstrip()), soft_wrap=True)
    if result.status == 128 + signal.SIGINT:
        raise KeyboardInterrupt
    if result.status:
        raise LabError(f"kubectl gpu {command} exited with status {result.status}.")


def _reserve(plane: ControlPlane) -> None:
    _show(plane, f"reserve team --class {H100} --count 6 --replicas 2 -n acme", "12 of the 16")
    console.print()
    with _step(
        f"acme creates a plain Deployment: 4 pods with {hosts.NVIDIA_GPU}: {GPUS_OF_A_POD}, and no label of ours"
    ):
        _deploy(plane.api, "acme", "serve", 4)
        _wait_running(plane.api, "acme", "serve", 4)
    _show(plane, "explain reservation/team -n acme", "the scheduler has placed them on it")


def _sell_the_rest(plane: ControlPlane) -> None:
    api = plane.api
    console.print()
    with _step("globex has no reservation, and creates a Deployment of 4 such pods"):
        _deploy(api, "globex", "train", 4)
        _wait_running(api, "globex", "train", 2)
        wait_for(lambda: _claims_in(api, "globex") == ["Attached"] * 2 + ["Capacity"] * 2, "the binder's verdicts")
    _detail("2 run on demand. 2 wait, unbilled: the idle GPUs are acme's.")
    _show(plane, "nodes", "how full each node is")


def _resell_idle_gpus(plane: ControlPlane) -> None:
    api = plane.api
    console.print()
    with _step("globex runs 2 more pods on those idle GPUs, with priorityClassName: gpuhold-spot"):
        _deploy(api, "globex", "batch", 2, **on_demand.SPOT)
        _wait_running(api, "globex", "batch", 2)
        time.sleep(SPOT_SECONDS)
    before = _running_pods(api)
    with _step("acme scales to 5 pods, and gets its GPUs back"):
        api.patch("Deployment", "serve", {"spec": {"replicas": 5}}, "acme")
        _wait_running(api, "acme", "serve", 5)
    _detail(f"The scheduler preempted only {', '.join(sorted(before - _running_pods(api)))}.")


def _deploy(api: Api, tenant: str, name: str, replicas: int, **spec: object) -> None:
    pod = objects.pod(name, {hosts.NVIDIA_GPU: GPUS_OF_A_POD}, namespace=tenant, **spec)
    api.create(workloads.controller("Deployment", pod, replicas=replicas))


def _wait_running(api: Api, tenant: str, name: str, count: int) -> None:
    def running() -> bool:
        return len(api.list("Pod", tenant, labels=f"app={name}", fields="status.phase=Running")) == count

    wait_for(running, f"{count} running pods of {tenant}/{name}")


def _running_pods(api: Api) -> set[str]:
    pods = api.list("Pod", fields="status.phase=Running")
    return {f"{each['metadata']['namespace']}/{each['metadata']['name']}" for each in pods}


def _claims_in(api: Api, tenant: str) -> list[str]:
    """Why each waits, or else its phase."""
    claims = (each for each in api.list("GPUClaim", tenant) if "status" in each)
    return sorted(objects.condition(each, "Waiting").get("reason") or each["status"]["phase"] for each in claims)


def _detail(text: str) -> None:
    for line in textwrap.wrap(text, min(console.width, WIDEST) - 4):
        console.print(f"    {line}", style="dim")


@contextmanager
def _step(title: str) -> Iterator[None]:
    started = time.monotonic()
    try:
        with console.status(Text(title)):
            yield
    except Exception:
        console.print(Text.assemble(("✗ ", "red"), title))
        raise
    console.print(Text.assemble(("✓ ", "green"), title, (f" {time.monotonic() - started:.1f}s", "dim")))
