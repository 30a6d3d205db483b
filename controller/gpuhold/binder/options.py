"""The flags of gpu-binder."""

import re
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from importlib.metadata import version

from gpuhold.api import names, usage
from gpuhold.api.resources import is_extended
from gpuhold.flags import Address, address, boolean, duration
from gpuhold.rules.config import Config


@dataclass(frozen=True)
class Options:
    kubeconfig: str | None
    namespace: str
    enable_gpu: bool
    gpu_resource_names: tuple[str, ...]
    gpu_raw_resource_names: str
    publish_shares: bool
    protect_nodes: bool
    lost_capacity_grace: timedelta
    usage_retention: timedelta
    usage_period: str
    usage_labels: tuple[str, ...]
    leader_elect: bool
    health_probe_bind_address: Address | None
    metrics_bind_address: Address | None
    webhook_bind_address: Address | None

    @property
    def config(self) -> Config:
        return Config(
            enabled=self.enable_gpu,
            grace=self.lost_capacity_grace,
            namespace=self.namespace,
            resource_names=self.gpu_resource_names,
            raw_requests=self.gpu_raw_resource_names,
            publish_shares=self.publish_shares,
            protect_nodes=self.protect_nodes,
            usage_period=self.usage_period,
            usage_labels=self.usage_labels,
        )


def _word(text: str) -> str:
    return text.strip().lower()


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def _resource_names(text: str) -> tuple[str, ...]:
    found = _words(text)
    for name in found:
        if not is_extended(name):
            raise ArgumentTypeError(f"{name!r} is not an extended resource name such as nvidia.com/gpu")
    return found


def _retention(text: str) -> timedelta:
    if re.fullmatch(r"[\d. ]+[mM] *", text):
        raise ArgumentTypeError(f"{text!r} could mean months, but would delete records in minutes; write it like 180d")
    return duration(text)


def parse_options(arguments: Sequence[str] | None = None) -> Options:
    parser = ArgumentParser(
        prog="gpu-binder",
        description="Holds GPUs for GPUClaims. An address of 0 turns that server off.",
        formatter_class=ArgumentDefaultsHelpFormatter,
        allow_abbrev=False,
    )
    flag = parser.add_argument

    def switch(name: str, text: str) -> None:
        flag(name, type=boolean, nargs="?", const=True, default="true", metavar="BOOL", help=text)

    flag("--version", action="version", version=version("gpuhold"))
    flag("--kubeconfig", metavar="FILE", help="without it, KUBECONFIG, else the pod's ServiceAccount")
    flag("--namespace", type=str.strip, default=Config.namespace, help="where the Lease and the certificates are kept")
    switch("--enable-gpu", "false places nothing, but still completes deletions and records usage")
    flag("--gpu-resource-names", type=_resource_names, default="", metavar="A,B", help="further GPU resource names")
    flag(
        "--gpu-raw-resource-names",
        type=_word,
        choices=[names.ALLOWED, names.FORBIDDEN, names.ON_DEMAND],
        default=Config.raw_requests,
        help="what becomes of pods and VMs that ask for GPUs without a claim or a reservation",
    )
    switch("--publish-shares", "false writes nothing to Nodes, which reservations and on-demand need")
    switch("--protect-nodes", "whether autoscalers are told to keep nodes that have holds")
    flag("--lost-capacity-grace", type=duration, default="5m", metavar="TIME", help="how long holds outlast a loss")
    retention = "how long usage records are kept; 0 is for ever"
    flag("--usage-retention", type=_retention, default="9600h", metavar="TIME", help=retention)
    periods = [usage.NO_PERIODS, usage.DAY, usage.MONTH]
    period = "an open hold also leaves a record at each such boundary, in UTC"
    flag("--usage-period", type=_word, choices=periods, default=usage.NO_PERIODS, help=period)
    flag("--usage-labels", type=_words, default="", metavar="A,B", help="namespace labels that usage records carry")
    switch("--leader-elect", "false is only safe with a single replica")
    for server, port in (("health-probe", 8081), ("metrics", 8080), ("webhook", 9443)):
        text = f"where the {server.replace('-', ' ')} server listens"
        flag(f"--{server}-bind-address", type=address, default=f":{port}", metavar="ADDRESS", help=text)
    options = Options(**vars(parser.parse_args(arguments)))
    if options.gpu_raw_resource_names == names.ON_DEMAND and not options.publish_shares:
        parser.error("--gpu-raw-resource-names=on-demand needs shares; leave out --publish-shares=false")
    return options
