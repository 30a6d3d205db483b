"""Find and load credentials.

The library's own errors quote whole kubeconfig entries, tokens included, so none of their text is passed on.
"""

from __future__ import annotations

import os
import sys
from typing import Any, Union

from .api_errors import ClusterError

Kubeconfig = Union[str, dict[str, Any], None]

_HOW_TO_CHOOSE = "Set gpu_kubeconfig (playbooks), the kubeconfig option or KUBECONFIG to the cluster's kubeconfig file."


def load_configuration(kubeconfig: Kubeconfig, context: str | None) -> Any:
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
    source = kubeconfig or os.environ.get("KUBECONFIG")
    if not source and not _exists("~/.kube/config") and os.environ.get("KUBERNETES_SERVICE_HOST"):
        try:
            config.load_incluster_config(configuration)
        except (config.ConfigException, OSError):
            raise ClusterError(f"There is no kubeconfig and no ServiceAccount token. {_HOW_TO_CHOOSE}") from None
    else:
        _load(source or "~/.kube/config", context or None, configuration)
    return configuration


def _exists(paths: str) -> bool:
    return any(os.path.exists(os.path.expanduser(path)) for path in paths.split(os.pathsep))


def _load(source: str | dict[str, Any], context: str | None, configuration: Any) -> None:
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    if isinstance(source, str) and ("\n" in source.strip() or source.lstrip().startswith("{")):
        raise ClusterError("The kubeconfig is a file's text. Give its path, or parse it with the from_yaml filter.")
    if isinstance(source, str):
        source = source.strip()
    name = f"The kubeconfig {source}" if isinstance(source, str) else "The kubeconfig"
    if isinstance(source, str) and not _exists(source):
        raise ClusterError(f"{name} does not exist. {_HOW_TO_CHOOSE}")

    try:
        content: Any = KubeConfigMerger(source).config if isinstance(source, str) else source
        values = content.value if isinstance(source, str) else content
        contexts = [str(entry["name"]) for entry in values["contexts"]]
        context = context or values.get("current-context")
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

    try:
        KubeConfigLoader(content, active_context=context, config_base_path=None).load_and_set(configuration)
        usable = configuration.host.startswith(("https://", "http://")) and configuration.host != "http://localhost"
    except Exception:
        usable = False
    if not usable:
        raise ClusterError(
            f"{name} has an incomplete context '{context}'. Check its cluster's server address, its user, "
            "and that the certificate, key and token files they name exist."
        )
