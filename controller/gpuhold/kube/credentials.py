"""Where the API server is, and who we are."""

import os
from dataclasses import dataclass
from pathlib import Path
from ssl import SSLContext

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
    if not _any_exists(kubeconfig):
        raise ConfigError(f"The kubeconfig {kubeconfig} does not exist. Check --kubeconfig or KUBECONFIG.")
    try:
        loader = await config.load_kube_config(kubeconfig, context, configuration, persist_config=False)
        namespace = loader.current_context["context"].get("namespace", "")
        return Credentials(configuration, RESTClientObject(configuration).ssl_context, namespace)
    except Exception as error:  # The library raises whatever the file's shape leads to.
        # Its own text can quote the file, secrets included.
        subject = f"context {context!r} of the kubeconfig" if context else "kubeconfig"
        raise ConfigError(
            f"The {subject} {kubeconfig} cannot be used ({type(error).__name__}). "
            "Check its context, certificates and file permissions, for instance with 'kubectl config view --minify'."
        ) from None


def _any_exists(paths: str) -> bool:
    return any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep))
