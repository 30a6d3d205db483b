"""Where the API server is, and who we are."""

import os
from dataclasses import dataclass
from pathlib import Path
from ssl import SSLContext

import yaml
from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from gpuhold.kube.errors import ConfigError


@dataclass(frozen=True)
class Credentials:
    configuration: Configuration
    tls: SSLContext
    # The context's own namespace, if it has one.
    namespace: str = ""

    async def headers(self) -> dict[str, str]:
        """Asked on each request, because the library rereads a pod's token as it rotates."""
        token = await self.configuration.get_api_key_with_prefix("BearerToken")
        return {"Authorization": token.strip()} if token else {}


async def load_credentials(kubeconfig: str | None, context: str | None = None) -> Credentials:
    """From the given kubeconfig, else KUBECONFIG, else the pod's ServiceAccount."""
    kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
    configuration = Configuration()
    if not kubeconfig:
        try:
            config.load_incluster_config(client_configuration=configuration)
        except config.ConfigException:
            raise ConfigError("No cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod.") from None
        return Credentials(configuration, RESTClientObject(configuration).ssl_context)
    files = _existing_files(kubeconfig)
    if not files:
        raise ConfigError(f"The kubeconfig {kubeconfig} does not exist. Check --kubeconfig or KUBECONFIG.")
    for file in filter(_is_encrypted, files):
        raise ConfigError(
            f"The kubeconfig {file} is encrypted with Ansible Vault. "
            "Make a plain copy with 'ansible-vault decrypt --output COPY', and name that."
        )
    try:
        loader = await config.load_kube_config(
            kubeconfig, context or _current_context(files), configuration, persist_config=False
        )
        namespace = loader.current_context["context"].get("namespace", "")
        return Credentials(configuration, RESTClientObject(configuration).ssl_context, namespace)
    except Exception as error:  # The library raises whatever the file's shape leads to.
        # Its own text can quote the file, secrets included.
        subject = f"context {context!r} of the kubeconfig" if context else "kubeconfig"
        raise ConfigError(
            f"The {subject} {kubeconfig} cannot be used ({type(error).__name__}). "
            "Check its context, certificates and file permissions, for instance with 'kubectl config view --minify'."
        ) from None


def _existing_files(paths: str) -> list[Path]:
    return [file for path in paths.split(os.pathsep) if (file := Path(path).expanduser()).is_file()]


def _is_encrypted(file: Path) -> bool:
    return os.access(file, os.R_OK) and file.read_bytes().startswith(b"$ANSIBLE_VAULT;")


def _current_context(files: list[Path]) -> str | None:
    """As in kubectl, the first file that has one decides. The library would take the last."""
    contexts = ((yaml.safe_load(file.read_bytes()) or {}).get("current-context") for file in files)
    return next(filter(None, contexts), None)
