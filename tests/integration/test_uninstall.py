"""The tests run in order: an install with holds, an uninstall, then a purge."""

import pytest

from lab import objects
from lab.binder import Binder
from lab.waiting import wait_for

GROUP = "gpu.cozystack.io"
ADMIN = "admin"


@pytest.fixture(scope="module")
def control_plane_options():
    return {"controller_manager": True}


def traces(control_plane):
    """Every object in the cluster that mentions gpuhold or its API group."""
    kinds = control_plane.kubectl("api-resources", "--verbs=list", "-o", "name").stdout.split()
    wanted = ",".join(kind for kind in kinds if not kind.startswith(("events", "componentstatuses")))
    columns = "custom-columns=:kind,:metadata.namespace,:metadata.name,:apiVersion,:metadata.labels"
    rows = control_plane.kubectl("get", wanted, "-A", "--no-headers", "-o", columns).stdout.splitlines()
    assert rows
    return [row.split()[:3] for row in rows if "gpuhold" in row or GROUP in row]


@pytest.fixture(scope="module")
def holds(installed, control_plane, ansible, api, webhook_port):
    api.create(objects.node("a", gpus=4, labels={f"offer.{GROUP}/x": "L40S", f"{GROUP}/agent": "none", "rack": "1"}))
    api.create(objects.gpu_class("l40s"))
    with Binder(control_plane, webhook_port=webhook_port):
        for name in ("kept", "ended", "deleted-later"):
            api.create(objects.gpu_claim(name, "l40s", wait=True))
            api.wait_for_phase("GPUClaim", name, "Bound")
        api.delete("GPUClaim", "ended")
        api.wait_gone("GPUClaim", "ended")
        api.wait_for("GPUAccount", "gpuhold", lambda found: found["status"])
    everything = {"binder_mode": "deployment", "binder_image": "example.com/gpuhold:1", "agent_mode": "daemonset"}
    ansible.playbook("gpuhold.k8s.site", variables=everything | {"binder_wait": False, "agent_wait": False})
    return api.list("GPUClaim")


def test_check_mode_says_what_a_purge_would_destroy_and_a_limit_is_refused(holds, control_plane, ansible, api):
    run = ansible.playbook("gpuhold.k8s.uninstall", "--check", variables={"gpu_purge": "yes"})
    assert "would destroy for good the CRDs and all they held (claims: 2, usage records: 1)" in run.output
    assert "takes no --limit" in ansible.playbook("gpuhold.k8s.uninstall", "--limit=localhost", check=False).output
    assert api.list("GPUClaim") == holds
    assert api.list("MutatingWebhookConfiguration")


def test_uninstall_removes_the_guards_first_and_keeps_every_hold(holds, control_plane, ansible, api):
    start = len(control_plane.writes(ADMIN))
    run = ansible.playbook("gpuhold.k8s.uninstall")
    assert "Kept the CRDs and all they hold (claims: 2, usage records: 1)" in run.output
    assert api.list("GPUClaim") == holds

    removed = [event["objectRef"] for event in control_plane.writes(ADMIN)[start:]]
    # These two refuse only the binder, and stay as long as its right to Nodes.
    removed = [ref for ref in removed if ref["name"] not in ("gpuhold-node-shares", "gpuhold-node-fence")]
    order = ["host-grants" if "gpunode-writer:" in ref["name"] else ref["resource"] for ref in removed]
    for earlier, later in [
        ("host-grants", "validatingadmissionpolicybindings"),
        ("mutatingwebhookconfigurations", "deployments"),
        ("validatingadmissionpolicybindings", "deployments"),
        ("validatingadmissionpolicybindings", "gpusettings"),
    ]:
        assert earlier in order
        assert earlier not in order[order.index(later) :]

    kept = {"CustomResourceDefinition", "APIService", "Namespace", "Node", "GPUClass", "GPUClaim", "GPUUsageRecord"}
    kept.add("GPUAccount")
    assert api.list("GPUAccount")

    def leftovers():
        return [
            row for row in traces(control_plane) if row[0] not in kept and row[2] not in ("default", "kube-root-ca.crt")
        ]

    wait_for(lambda: not leftovers(), "the garbage collector")
    assert ansible.playbook("gpuhold.k8s.uninstall").changed == 0


def test_a_purge_leaves_nothing_and_spares_what_is_not_ours(holds, control_plane, ansible, api):
    api.create(objects.namespace("shared", {"app.kubernetes.io/part-of": "gpuhold"}))
    api.delete("GPUClaim", "deleted-later")
    finalizers = [f"{GROUP}/claim-protection", "example.com/theirs"]
    api.patch("GPUClaim", "kept", {"metadata": {"finalizers": finalizers}})

    run = ansible.playbook(
        "gpuhold.k8s.uninstall", variables={"gpu_purge": True, "binder_wait_timeout": 3}, check=False
    )
    assert "Timed out waiting for CustomResourceDefinition gpuclaims" in run.output
    assert [claim["metadata"]["finalizers"] for claim in api.list("GPUClaim")] == [["example.com/theirs"]]
    assert api.list("GPUUsageRecord")
    assert api.list("GPUAccount")

    api.patch("GPUClaim", "kept", {"metadata": {"finalizers": None}})
    assert "Destroyed for good" in ansible.playbook("gpuhold.k8s.uninstall", variables={"gpu_purge": True}).output
    assert traces(control_plane) == []
    assert "deletionTimestamp" not in api.get("Namespace", "shared")["metadata"]
    assert api.get("Node", "a")["metadata"]["labels"]["rack"] == "1"


def test_a_purge_spares_another_controllers_crds(control_plane, ansible, api):
    names = {"kind": "GPUClaim", "plural": "gpuclaims"}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": GROUP, "names": names, "scope": "Namespaced", "versions": [version]}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    api.create(crd | {"metadata": {"name": f"gpuclaims.{GROUP}"}})
    assert ansible.playbook("gpuhold.k8s.uninstall", variables={"gpu_purge": True}).changed == 0
