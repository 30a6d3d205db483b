"""The flags of gpu-node-agent."""

import os
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from importlib.metadata import version

from gpuhold.flags import Address, address, duration
from gpuhold_host.kubelet import KNOWN_SOCKETS
from gpuhold_host.writer import node_name


@dataclass(frozen=True)
class Options:
    node_name: str
    sysfs: str
    procfs: str
    pod_resources_socket: str
    interval: timedelta
    health_probe_bind_address: Address | None
    kubeconfig: str | None
    once: bool


def _node_name(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("it is required; give the name that `kubectl get nodes` shows, or set NODE_NAME")
    try:
        return node_name(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _interval(text: str) -> timedelta:
    interval = duration(text)
    if interval < timedelta(seconds=1):
        raise ArgumentTypeError(f"{text!r} is too short; the least is 1s")
    return interval


def parse_options(arguments: Sequence[str] | None = None) -> Options:
    parser = ArgumentParser(
        prog="gpu-node-agent",
        description="Keeps this host's GPUNode up to date.",
        formatter_class=ArgumentDefaultsHelpFormatter,
        allow_abbrev=False,
    )
    flag = parser.add_argument
    flag("--version", action="version", version=version("gpuhold"))
    own_name = os.environ.get("NODE_NAME", "")
    flag("--node-name", type=_node_name, default=own_name, metavar="NAME", help="this host's Node; else NODE_NAME")
    flag("--sysfs", default="/sys", metavar="FOLDER", help="where all of the host's sysfs is mounted")
    flag("--procfs", default="/proc", metavar="FOLDER", help="where procfs is mounted")
    flag("--pod-resources-socket", default=KNOWN_SOCKETS[0], metavar="FILE", help="kubelet's pod-resources socket")
    flag("--interval", type=_interval, default="30s", metavar="TIME", help="how often to sync, and the longest sync")
    flag(
        "--health-probe-bind-address",
        type=address,
        default=":8081",
        metavar="ADDRESS",
        help="where /healthz and /readyz are served; 0 for nowhere",
    )
    flag("--kubeconfig", metavar="FILE", help="without it, KUBECONFIG, ~/.kube/config or the pod's ServiceAccount")
    flag("--once", action="store_true", help="sync once, and exit with 1 if that failed")
    return Options(**vars(parser.parse_args(arguments)))
