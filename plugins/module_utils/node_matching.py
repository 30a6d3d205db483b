"""Which Node each inventory host is. No I/O."""

from __future__ import annotations

import ipaddress
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .gpuhold_host.api_client import Json

# From the strongest evidence to the weakest.
CHOSEN, FULL_NAME, SHORT_NAME, ADDRESS = range(4)
NODES_SHOWN = 8

Key = tuple[int, str]


@dataclass(frozen=True)
class Host:
    name: str
    node_name: str | None = None
    aliases: Sequence[str] = ()


def match_hosts(hosts: Sequence[Host], nodes: Iterable[Json]) -> tuple[dict[str, str], dict[str, str]]:
    """Return each host's Node, and for every other host what to do about it."""
    index: dict[Key, set[str]] = defaultdict(set)
    for node in nodes:
        name = node["metadata"]["name"]
        addresses = [entry["address"] for entry in node.get("status", {}).get("addresses") or []]
        for key in {(CHOSEN, name), *_keys([name, *addresses])}:
            index[key].add(name)
    known = sorted(value for rank, value in index if rank == CHOSEN)

    problems = {}
    contenders: dict[str, dict[str, int]] = defaultdict(dict)
    for host in hosts:
        chosen = _normal(host.node_name or "")
        rank, found = _search({(CHOSEN, chosen)} if chosen else _keys([host.name, *host.aliases]), index)
        if len(found) == 1:
            contenders[found.pop()][host.name] = rank
        elif found:
            problems[host.name] = f"Host {host.name} matches several Nodes. Set its gpu_node_name to {_one_of(found)}."
        else:
            cause = f"has gpu_node_name '{chosen}', and there is no such Node" if chosen else "matches no Node"
            fix = f", or set its gpu_node_name to {_one_of(known)}" if known else ", which has no Nodes yet"
            problems[host.name] = f"Host {host.name} {cause}. Join it to the cluster{fix}."

    # Two hosts on one Node would overwrite each other's GPUs.
    matches = {}
    for name, ranks in contenders.items():
        best = [host_name for host_name, rank in ranks.items() if rank == min(ranks.values())]
        for host_name in ranks:
            if best == [host_name]:
                matches[host_name] = name
            else:
                rivals = ", ".join(sorted(ranks))
                problems[host_name] = f"Hosts {rivals} all match Node {name}. Give each its own gpu_node_name."
    return matches, problems


def _search(keys: set[Key], index: dict[Key, set[str]]) -> tuple[int, set[str]]:
    """Weaker evidence only chooses among the Nodes that stronger evidence left."""
    found: set[str] = set()
    for rank in (CHOSEN, FULL_NAME, SHORT_NAME, ADDRESS):
        hits = {name for key in keys if key[0] == rank for name in index.get(key, ())}
        found = (found & hits or found) if found else hits
        if len(found) == 1:
            break
    return rank, found


def _keys(names: Iterable[str]) -> set[Key]:
    keys = set()
    for name in filter(None, map(_normal, names)):
        try:
            address = ipaddress.ip_address(name)
        except ValueError:
            keys |= {(FULL_NAME, name), (SHORT_NAME, name.partition(".")[0])}
        else:
            # A loopback address is a tunnel's end, and tells nothing about the machine behind it.
            if not address.is_loopback:
                keys.add((ADDRESS, str(address)))
    return keys


def _normal(name: str) -> str:
    return name.strip().lower().rstrip(".")


def _one_of(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - NODES_SHOWN} more (kubectl get nodes)" if len(ordered) > NODES_SHOWN else ""
    return f"one of: {', '.join(ordered[:NODES_SHOWN])}{more}"
