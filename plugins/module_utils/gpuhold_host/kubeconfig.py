"""Find the cluster that a kubeconfig means, and load its credentials.

The library's own errors quote whole kubeconfig entries, tokens included, so none of their text is passed on.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import Any, NamedTuple, Union

from .api_errors import ClusterError

Kubeconfig = Union[str, dict[str, Any], None]

_DEFAULT_PATH = "~/.kube/config"
_VAULT_HEADER = b"$ANSIBLE_VAULT;"
_HOW_TO_CHOOSE = "Set gpu_kubeconfig (playbooks), the kubeconfig option or KUBECONFIG to the cluster's kubeconfig file."


class Cluster(NamedTuple):
    """`context` is empty for the pod's ServiceAccount."""

    context: str
    server: str

    def __str__(self) -> str:
        who = f"context {self.context}" if self.context else "this pod's ServiceAccount"
        return f"{who}, server {self.server}"


def find_cluster(kubeconfig: Kubeconfig, context: str | None) -> Cluster:
    """The cluster that `load_configuration` would reach. This contacts nothing and runs no credential plugin."""
    source = _source(kubeconfig, context)
    if source is None:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        return Cluster("", f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}")
    return _choose(source, context)


def is_encrypted(path: str) -> bool:
    """Whether this is a file that ansible-vault has encrypted."""
    with suppress(OSError), open(path, "rb") as file:
        return file.read(len(_VAULT_HEADER)) == _VAULT_HEADER
    return False


def load_configuration(kubeconfig: Kubeconfig, context: str | None, key_folder: str | None = None) -> Any:
    """Use what was given, else KUBECONFIG, else ~/.kube/config, else the pod's ServiceAccount."""
    try:
        from kubernetes import client, config
    except ImportError:
        raise ClusterError(
            f"The Python library 'kubernetes' is missing. Run: {sys.executable} -m pip install 'kubernetes>=37,<38'"
        ) from None
    if not hasattr(client.ApiClient, "param_serialize"):
        raise ClusterError(
            f"The Python library 'kubernetes' is too old. Run: {sys.executable} -m pip install 'kubernetes>=37,<38'"
        )

    configuration = client.Configuration()
    source = _source(kubeconfig, context)
    if source is None:
        try:
            config.load_incluster_config(configuration)
        except (config.ConfigException, OSError):
            raise ClusterError(f"There is no kubeconfig and no ServiceAccount token. {_HOW_TO_CHOOSE}") from None
    else:
        _load(source, _choose(source, context).context, configuration, key_folder)
    return configuration


def _source(kubeconfig: Kubeconfig, context: str | None) -> Kubeconfig:
    """None stands for the pod's ServiceAccount. Whoever names a context does not mean that."""
    source = kubeconfig or os.environ.get("KUBECONFIG")
    if not source and not context and not _files(_DEFAULT_PATH) and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return None
    if isinstance(source, str) and ("\n" in source.strip() or source.lstrip().startswith("{")):
        raise ClusterError("The kubeconfig is a file's text. Give its path, or parse it with the from_yaml filter.")
    return source.strip() if isinstance(source, str) and source else source or _DEFAULT_PATH


def _files(paths: str) -> list[str]:
    return [path for path in map(os.path.expanduser, paths.split(os.pathsep)) if os.path.exists(path)]


def _title(source: Kubeconfig) -> str:
    return f"The kubeconfig {source}" if isinstance(source, str) else "The kubeconfig"


def _choose(source: Kubeconfig, context: str | None) -> Cluster:
    name = _title(source)
    if isinstance(source, str) and not _files(source):
        raise ClusterError(f"{name} does not exist. {_HOW_TO_CHOOSE}")
    for path in filter(is_encrypted, _files(source) if isinstance(source, str) else ()):
        raise ClusterError(
            f"The kubeconfig {path} is encrypted with Ansible Vault. Let Ansible decrypt it: set gpu_kubeconfig "
            f"(playbooks) or the kubeconfig option to \"{{{{ lookup('file', {path!r}) | from_yaml }}}}\"."
        )
    try:
        documents: list[Any] = [_read(path) for path in _files(source)] if isinstance(source, str) else [source]
        contexts, clusters = _entries(documents, "context"), _entries(documents, "cluster")
        # As in kubectl, the first file that has a current context decides. The library would take the last.
        context = context or next(
            (str(each["current-context"]) for each in documents if each.get("current-context")), ""
        )
    except OSError as error:
        raise ClusterError(f"{name} cannot be read ({error.strerror}). {_HOW_TO_CHOOSE}") from None
    except Exception:
        raise ClusterError(f"{name} is not a valid kubeconfig. {_HOW_TO_CHOOSE}") from None
    if not contexts:
        raise ClusterError(f"{name} names no cluster. {_HOW_TO_CHOOSE}")
    if context not in contexts:
        problem = f"has no context '{context}'" if context else "has no current context"
        raise ClusterError(
            f"{name} {problem}. Set gpu_context (playbooks) or the context option to one of: {', '.join(contexts)}."
        )
    server = str(clusters.get(str(contexts[context].get("cluster")), {}).get("server"))
    if not server.startswith(("https://", "http://")):
        raise _incomplete(source, context)
    return Cluster(context, server.rstrip("/"))


def _read(path: str) -> Any:
    import yaml

    with open(path) as file:
        return yaml.safe_load(file)


def _entries(documents: list[Any], kind: str) -> dict[str, dict[str, Any]]:
    """Of several entries with one name, the first counts."""
    found: dict[str, dict[str, Any]] = {}
    for document in documents:
        for entry in document.get(f"{kind}s") or []:
            found.setdefault(str(entry["name"]), dict(entry.get(kind) or {}))
    return found


def _load(source: Kubeconfig, context: str, configuration: Any, key_folder: str | None) -> None:
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    try:
        content = KubeConfigMerger(source).config if isinstance(source, str) else source
        loader = KubeConfigLoader(content, active_context=context, config_base_path=None, temp_file_path=key_folder)
        loader.load_and_set(configuration)
    except Exception:
        raise _incomplete(source, context) from None


def _incomplete(source: Kubeconfig, context: str) -> ClusterError:
    return ClusterError(
        f"{_title(source)} has an incomplete context '{context}'. Check its cluster's server address, its user, "
        "and that the certificate, key and token files they name exist."
    )
