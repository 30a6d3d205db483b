"""The course of a module that reads the cluster back.

It runs kubectl-gpu, so that a playbook and a terminal cannot disagree about a bill.
"""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .cluster_module import cluster_module
from .gpuhold_host.api_client import ClusterError, Json
from .gpuhold_host.kubeconfig import Kubeconfig, find_cluster

NAME: dict[str, Any] = {"name": {"type": "str"}}
NAMESPACE: dict[str, Any] = {"namespace": {"type": "str"}}

_PROGRAM = "kubectl-gpu"
# Its messages name its own flags.
_OPTIONS = {
    "-n": "the option namespace",
    "-n/--namespace": "namespace",
    "--from": "start_at",
    "--to": "end_at",
    **{f"--{name}": name for name in ("by", "context", "kubeconfig", "month")},
}


def run_listing_module(command: str, returned: str, arguments: Json) -> None:
    """Returns the command's items under the name `returned`."""
    module, _ = cluster_module(arguments)
    name, items = module.params["name"], ask(module, command)["items"]
    chosen = [item for item in items if name is None or item["name"] == name.strip().lower()]
    module.exit_json(changed=False, **{returned: chosen})


def ask(module: Any, command: str, flags: Sequence[str] = ()) -> Json:
    """What the command prints with -o json. Its warnings become the module's, and its error fails the module."""
    program = module.get_bin_path(_PROGRAM, opt_dirs=[os.path.dirname(sys.executable)])
    if not program:
        module.fail_json(
            msg=f"{_PROGRAM} is neither beside {sys.executable} nor on the PATH. Install gpuhold's Python package "
            "there with pip, from the same checkout or URL as the collection."
        )
    kubeconfig, namespace = module.params["kubeconfig"], module.params.get("namespace")
    try:
        context = find_cluster(kubeconfig, module.params["context"]).context
    except ClusterError as error:
        module.fail_json(msg=str(error))
    line = [program, command, "--output=json", *flags]
    line += ["--all-namespaces" if namespace is None else f"--namespace={namespace}"]
    line += [f"--context={context}"] if context else []
    with _as_path(kubeconfig, module.tmpdir) as path:
        line += [f"--kubeconfig={path}"] if path else []
        status, out, err = module.run_command(line, expand_user_and_vars=False)
    if status:
        module.fail_json(msg=_in_options(err) or f"{_PROGRAM} ended with status {status}.")
    for warning in err.splitlines():
        module.warn(_in_options(warning))
    return dict(json.loads(out))


@contextmanager
def _as_path(kubeconfig: Kubeconfig, folder: str) -> Iterator[str]:
    """Content goes into a file that only this user can read, for as long as the command runs."""
    if not (kubeconfig and isinstance(kubeconfig, dict)):
        yield str(kubeconfig or "").strip()
        return
    with tempfile.NamedTemporaryFile("w", dir=folder) as file:
        json.dump(kubeconfig, file)
        file.flush()
        yield file.name


def _in_options(message: str) -> str:
    plain = re.sub(r"^(error|warning): (argument )?| See 'kubectl gpu[^']*--help'\.", "", message.strip())
    return re.sub(r"(?<= )-[-a-z/]+|^-[-a-z/]+", lambda flag: _OPTIONS.get(flag[0], flag[0]), plain)
