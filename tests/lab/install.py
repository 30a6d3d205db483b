"""gpuhold installed as a test's set-up: the real playbook once, and from then on the same writes sent again.

The API server's audit log is the recording. Its name is a digest of all that the playbook's result depends on,
so a changed template, variable or starting point is recorded afresh.
"""

import fcntl
import hashlib
import json
import os
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from lab.ansible import CHECKOUT, Ansible
from lab.api import APPLY_PATCH, JSON, MERGE_PATCH, Api, ApiError, Object
from lab.control_plane import RECORDED_USER, ControlPlane
from lab.waiting import eventually

PLAYBOOK = "gpuhold.k8s.install"
RECORDINGS = CHECKOUT / ".cache/installs"
SOURCES = ("constraints.txt", "meta", "playbooks", "plugins", "roles", "tests/lab/install.py")
METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE", "deletecollection": "DELETE"}
# Stands for binder_webhook_url, whose port differs from one lab to the next.
WEBHOOK_URL = "<binder_webhook_url>"
MARKER = "lab-policies-loaded"


class Write(NamedTuple):
    method: str
    path: str
    query: dict[str, str]
    body: Object | None


def install(plane: ControlPlane, ansible: Ansible) -> None:
    """Leave the cluster as `gpuhold.k8s.install` does with this runner's variables."""
    if not plane.audited:
        ansible.playbook(PLAYBOOK)
        return
    RECORDINGS.mkdir(parents=True, exist_ok=True)
    recording = RECORDINGS / f"{digest_of(plane, ansible)}.json"
    webhook_url = str(ansible.variables.get("binder_webhook_url") or WEBHOOK_URL).strip().rstrip("/")
    with recording.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not recording.exists():
            draft = recording.with_suffix(".draft")
            draft.write_text(json.dumps(_record(plane, ansible)).replace(webhook_url, WEBHOOK_URL))
            draft.rename(recording)
            return
    writes = json.loads(recording.read_text().replace(WEBHOOK_URL, webhook_url))
    _replay(plane.api, [Write(*write) for write in writes])


def digest_of(plane: ControlPlane, ansible: Ansible) -> str:
    facts = {
        "variables": ansible.variables
        | {"gpu_kubeconfig": None, "binder_webhook_url": bool(ansible.variables.get("binder_webhook_url"))},
        "hosts": ansible.hosts,
        "kubernetes": plane.api.request("GET", "/version")["gitVersion"],
        "earlier writes": sorted({json.dumps(event.get("objectRef")) for event in plane.writes("admin")}),
    }
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True, default=os.fspath).encode())
    for source in SOURCES:
        for path in [CHECKOUT / source, *sorted((CHECKOUT / source).rglob("*"))]:
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(os.fsencode(path) + b"\0" + path.read_bytes())
    return digest.hexdigest()


def _record(plane: ControlPlane, ansible: Ansible) -> list[Write]:
    kubeconfig = plane.kubeconfig_for(RECORDED_USER, ["system:masters"])
    ansible.playbook(PLAYBOOK, variables={"gpu_kubeconfig": kubeconfig})
    writes = []
    for event in plane.writes(RECORDED_USER):
        if event["responseStatus"]["code"] < 300:
            url, body = urlsplit(event["requestURI"]), event.get("requestObject")
            (body or {}).get("metadata", {}).pop("resourceVersion", None)
            writes.append(Write(METHODS[event["verb"]], url.path, dict(parse_qsl(url.query)), body))
    return writes


def _replay(api: Api, writes: list[Write]) -> None:
    for write in writes:
        if "dryRun" in write.query:
            # The playbook asks in this way whether the policies so far let a request pass.
            await_policies(api)
        _send(api, write)
        if write.body and write.body.get("kind") == "CustomResourceDefinition":
            # Policies look their parameter's kind up in discovery, and after a miss not again for 30 s.
            api.path(write.body["spec"]["names"]["kind"])
    await_policies(api)


def _send(api: Api, write: Write) -> None:
    """A refusal means "not yet": the playbook got this write through, but more slowly."""
    patch_type = APPLY_PATCH if "force" in write.query else MERGE_PATCH
    content_type = patch_type if write.method == "PATCH" else JSON

    def accepted() -> bool:
        try:
            api.request(write.method, write.path, write.body, content_type, JSON, **write.query)
        except ApiError as error:
            raise AssertionError(f"Could not repeat a write of the install playbook: {error}") from None
        return True

    eventually(accepted)


def await_policies(api: Api) -> None:
    """The API server loads policies once a second. When a new one refuses a request, all before it are in force."""
    named = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": MARKER}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
    # So that an earlier marker's refusal is not mistaken for this one's.
    message = os.urandom(8).hex()
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resourceNames": [MARKER]}]},
        "validations": [{"expression": "false", "message": message}],
    }
    marker = {
        "ValidatingAdmissionPolicy": policy,
        "ValidatingAdmissionPolicyBinding": {"policyName": MARKER, "validationActions": ["Deny"]},
    }

    def refused() -> bool:
        try:
            api.request("POST", api.path("ConfigMap"), {"metadata": {"name": MARKER}}, dryRun="All")
        except ApiError as error:
            return message in error.message
        return False

    for kind, spec in marker.items():
        api.create(named | {"kind": kind, "spec": spec})
    eventually(refused)
    for kind in marker:
        api.delete(kind, MARKER)
