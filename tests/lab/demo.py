"""The story that `make demo` tells: find the GPUs, publish them, hold some for two tenants, and use a hold."""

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

from lab import hosts, objects, vms
from lab.ansible import SCRIPTS, Ansible
from lab.api import Api, Object
from lab.binaries import binaries_folder
from lab.binder import Binder, external_mode
from lab.control_plane import ControlPlane
from lab.errors import LabError
from lab.fleet import wait_refused
from lab.plugin import Plugin
from lab.ports import free_port
from lab.process import isolated_environment, tail
from lab.waiting import wait_for

FLEET = {"gpu-1": hosts.l40s_host, "gpu-2": hosts.l40s_host, "gpu-3": hosts.h100_host, "gpu-4": hosts.a10_vgpu_host}
# Tenant, claim, resource name, count. The last finds two L40S free in the fleet, and needs four on one node.
ORDERS = (
    ("acme", "render", hosts.L40S, 3),
    ("acme", "train", hosts.NVIDIA_GPU, 6),
    ("globex", "desktop", hosts.A10_VGPU, 1),
    ("globex", "inference", hosts.L40S, 3),
    ("globex", "finetune", hosts.L40S, 4),
)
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
    ansible.variables |= external_mode(webhook_port)

    with _step(f"Simulate {len(FLEET)} GPU hosts, one with a pod already on a card"):
        for name, build in FLEET.items():
            ansible.hosts[name] = cleanup.enter_context(build(name, folder / "hosts", api)).variables
        for tenant in sorted({order[0] for order in ORDERS}):
            api.create(objects.namespace(tenant))
        api.create(objects.pod("notebook", {hosts.NVIDIA_GPU: 1}, namespace="acme"))
        api.wait_for_phase("Pod", "notebook", "Running", "acme")

    with _step("ansible-playbook gpuhold.k8s.site"):
        site = ansible.playbook("gpuhold.k8s.site")
    for host, counts in site.recap.items():
        totals = "  ".join(f"{key}={counts[key]}" for key in ("ok", "changed", "failed"))
        _detail(f"{host:<10} {totals}")

    with _step("Start gpu-binder under its ServiceAccount"):
        binder = cleanup.enter_context(Binder(plane, "--gpu-raw-resource-names=forbidden", webhook_port=webhook_port))
        wait_for(lambda: _catalog_is_current(api), "the classes' free counts")

    _show(plane, "classes", "what the playbook found and published")
    _order_claims(plane)
    _show(plane, "claims -A", "held whether or not anything runs")
    _show(plane, "explain finetune -n globex", "why it waits")
    console.print()
    _stop_and_come_back(api)
    _show(plane, "nodes", "how full each node is")
    _show(plane, "drain-preview gpu-1", "what a drain would do")
    _show(plane, "usage", "for this month's invoices")
    _show(plane, "doctor", "what needs attention")
    _stop_renderer(api)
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
        "kubectl gpu release render -n acme                # finetune gets its GPUs",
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


def _order_claims(plane: ControlPlane) -> None:
    api = plane.api
    classes = {objects.resource_name(each): each["metadata"]["name"] for each in api.list("GPUClass")}
    (tenant, name, resource, count), *others = ORDERS
    _show(plane, f"claim {name} --class {classes[resource]} --count {count} -n {tenant}", "hold GPUs")
    console.print()
    with _step(f"Order {len(others)} more claims"):
        for tenant, name, resource, count in others:
            api.create(objects.gpu_claim(name, classes[resource], count, namespace=tenant, wait=True))
            api.wait_for("GPUClaim", name, _decided, tenant)
        wait_for(lambda: _catalog_is_current(api), "the classes' free counts")


def _stop_and_come_back(api: Api) -> None:
    class_name = api.get("GPUClaim", "render", "acme")["spec"]["className"]
    with _step("acme starts a pod on its claim render"):
        ran = _start_renderer(api)
    _detail(ran)
    with _step("acme deletes the pod"):
        node = _stop_renderer(api)
    _detail(f"render is Bound: its GPUs on {node} are idle, and still acme's")

    for attempt, grab, cause in (
        ("by a claim", objects.gpu_claim("grab", class_name, 3, namespace="globex"), "Capacity"),
        ("by a raw request", objects.pod("grab", {hosts.L40S: 3}, namespace="globex"), hosts.L40S),
    ):
        with _step(f"globex fails to get them {attempt}"):
            refusal = wait_refused(api, grab, cause)
        # The API server first says which webhook or policy spoke.
        _detail(refusal.rpartition("request: ")[2])

    with _step("acme starts the pod again"):
        ran = _start_renderer(api)
    _detail(ran)


def _start_renderer(api: Api) -> str:
    api.create(objects.pod("renderer", namespace="acme", **vms.consumer(["render"])))
    spec = api.wait_for_phase("Pod", "renderer", "Running", "acme")["spec"]
    since = api.wait_for_phase("GPUClaim", "render", "Attached", "acme")["status"]["heldSince"]
    units = spec["containers"][0]["resources"]["limits"][hosts.L40S]
    return f"Running on {spec['nodeName']} with {units} x {hosts.L40S}, held since {since}"


def _stop_renderer(api: Api) -> str:
    api.delete("Pod", "renderer", "acme")
    api.wait_gone("Pod", "renderer", "acme")
    return str(api.wait_for_phase("GPUClaim", "render", "Bound", "acme")["status"]["nodeName"])


def _detail(text: str) -> None:
    for line in textwrap.wrap(text, min(console.width, WIDEST) - 4):
        console.print(f"    {line}", style="dim")


def _decided(claim: Object) -> bool:
    return claim["status"]["phase"] == "Bound" or bool(objects.condition(claim, "Waiting"))


def _catalog_is_current(api: Api) -> bool:
    """A class's status follows a moment behind the claims."""
    devices = [device for node in api.list("GPUNode") for device in node["status"]["devices"]]
    unused = sum(device["allocatable"] for device in devices if "usedBy" not in device)
    held = sum(claim["spec"]["count"] for claim in api.list("GPUClaim") if claim["status"]["phase"] == "Bound")
    free = [each.get("status", {}).get("free") for each in api.list("GPUClass")]
    return None not in free and bool(sum(free) == unused - held)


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
