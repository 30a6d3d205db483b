"""What every module that talks to the cluster shares: its connection options and their secrecy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ansible.module_utils import basic

from .gpuhold_host.api_client import ApiClient

CONNECTION_ARGUMENTS: dict[str, Any] = {
    "kubeconfig": {"type": "raw", "fallback": (basic.env_fallback, ["K8S_AUTH_KUBECONFIG"])},
    "context": {"type": "str", "fallback": (basic.env_fallback, ["K8S_AUTH_CONTEXT"])},
}

_SECRET_KEYS = ("token", "password", "secret", "key-data", "certificate-data", "value", "proxy-url")


def credentials_in(value: Any, secret: bool = False) -> Iterator[str]:
    """Yield the secret strings of a kubeconfig.

    Marking the whole option no_log would also blank "v1", "default" and the file's path in every result.
    """
    if isinstance(value, dict):
        for key, item in value.items():
            yield from credentials_in(item, str(key).endswith(_SECRET_KEYS))
    elif isinstance(value, list):
        for previous, item in zip([""] + value, value):  # noqa: RUF005
            # An exec plugin's arguments: "--client-secret=x", or "--token" and then "x".
            flag = str(item).partition("=")[0] if "=" in str(item) else str(previous)
            yield from credentials_in(item, secret or (flag.startswith("-") and flag.endswith(_SECRET_KEYS)))
    elif isinstance(value, str) and value and (secret or "\n" in value.strip() or value.lstrip().startswith("{")):
        yield value


def cluster_module(argument_spec: dict[str, Any], **options: Any) -> tuple[Any, ApiClient]:
    """Return an AnsibleModule that supports check mode and takes the connection options, and its client."""

    class ClusterModule(basic.AnsibleModule):  # type: ignore[misc]
        # The constructor logs and may echo the arguments, so the secrets must be known before it returns.
        def _load_params(self) -> None:
            super()._load_params()
            self.no_log_values.update(credentials_in(self.params.get("kubeconfig")))

    module = ClusterModule({**CONNECTION_ARGUMENTS, **argument_spec}, supports_check_mode=True, **options)
    kubeconfig = module.params["kubeconfig"]
    if not isinstance(kubeconfig, (str, dict, type(None))):
        module.no_log_values.update(credentials_in(kubeconfig, secret=True))
        module.fail_json(msg="kubeconfig must be a path or a dictionary.")
    return module, ApiClient(kubeconfig, module.params["context"])
