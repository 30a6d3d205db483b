"""One clear message for a cluster that we cannot work with."""

from collections.abc import Iterable

from gpuhold.cluster.sources import Source
from gpuhold.kube.client import Client
from gpuhold.kube.errors import ApiError, KubeError, UnreachableError

_INSTALL = "Run 'ansible-playbook gpuhold.k8s.install'."


async def check_access(client: Client, sources: Iterable[Source]) -> None:
    for source in sources:
        if not source.optional:
            try:
                await client.request("GET", source.path, query={**source.query, "limit": "1"}, seconds=15)
            except UnreachableError as error:
                raise KubeError(f"{error}. Check that it runs, and the server address in the kubeconfig.") from None
            except ApiError as error:
                raise KubeError(_advice(client, source, error)) from None


def _advice(client: Client, source: Source, error: ApiError) -> str:
    match error.status:
        case 401:
            return f"The API server at {client.server} does not accept these credentials. Renew the kubeconfig."
        case 403:
            return f"{error.message}. Use the ServiceAccount gpu-binder, or update its rights. {_INSTALL}"
        case 404:
            return f"The cluster at {client.server} lacks the CRD of {source.kind.name}. {_INSTALL}"
    return f"The API server at {client.server} cannot list {source.kind.plural}: {error}. Check its health."
