"""What can go wrong with the Kubernetes API, each as one message that says what to do."""

from __future__ import annotations

import json
import re
import ssl

from .api_retries import BUSY

GPU_API = "/apis/gpu.cozystack.io/v1alpha1"
# A webhook or a policy objects to the content, so other credentials would not help.
_ADMISSION_DENIAL = re.compile(r"denied (the )?request")
_TERMINATING = re.compile(r"because it is being terminated|while custom resource definition is terminating")


class ClusterError(Exception):
    """Any failure to use the cluster. The text is fit to show, and holds no credential."""


class NoAnswerError(ClusterError):
    """The request may still take effect."""


class ApiError(ClusterError):
    """The API server answered, with a refusal."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class KindNotServedError(ApiError):
    """A 404 for the path itself, as opposed to one for a named object."""


class CredentialsError(ApiError):
    """The server does not know who is asking."""


def may_pass(error: ClusterError) -> bool:
    """Whether the same request could succeed later, with nothing changed by the user."""
    return isinstance(error, NoAnswerError) or (isinstance(error, ApiError) and error.status in (429, *range(500, 600)))


def refusal(server: str, path: str, status: int, body: bytes) -> ApiError:
    try:
        reply = json.loads(body)
    except ValueError:
        reply = None
    if not isinstance(reply, dict):
        reply = {}
    said = reply.get("message") or f"HTTP {status}"
    if status == 401:
        message = f"The API server at {server} rejected the credentials. Renew them, or use another kubeconfig."
        return CredentialsError(status, message)
    if status == 403 and 'User "system:anonymous"' in said:
        message = (
            f"The API server at {server} got no credentials. "
            "Check that the kubeconfig has a user, that its token file is not empty, and that its plugin works."
        )
        return CredentialsError(status, message)
    if _TERMINATING.search(said):
        message = f"The API server at {server} refused: {said}. Run this again once that is gone."
    elif status in BUSY:
        message = f"The API server at {server} is still busy or unavailable after several tries: {said}"
    elif status == 403 and not _ADMISSION_DENIAL.search(said):
        message = f"The API server at {server} refused: {said}. Use credentials that are allowed to do this."
    elif status == 404 and not (reply.get("details") or {}).get("name"):
        return KindNotServedError(status, _not_served(server, path))
    else:
        message = f"The API server at {server} answered: {said}"
    return ApiError(status, message)


def _not_served(server: str, path: str) -> str:
    if path.startswith(GPU_API):
        return f"The gpuhold CRDs are missing from the cluster at {server}. Run the playbook gpuhold.k8s.install first."
    return f"{server} does not serve {path}. Check the apiVersion and kind, and that this is the right API server."


def no_answer(server: str, error: BaseException) -> ClusterError:
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    if isinstance(error, ssl.SSLError):
        detail = getattr(error, "verify_message", None) or error.reason or "unreadable certificate or key"
        return ClusterError(
            f"TLS with the API server at {server} failed ({detail}). "
            "Check that the kubeconfig's certificate authority and client certificate belong to this cluster."
        )
    # Other exceptions may quote the request, and with it the token.
    detail = (error.strerror or str(error)) if isinstance(error, OSError) else type(error).__name__
    return NoAnswerError(
        f"Cannot reach the API server at {server} ({detail}). "
        "Check that it is running, and that the kubeconfig and context name the right cluster."
    )
