"""kubectl gpu in on-demand mode, with the real scheduler, as an administrator and as a tenant of one namespace."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from lab import objects
from lab.fleet import Fleet
from lab.plugin import Plugin
from lab.waiting import eventually

ON_DEMAND = {"gpu.cozystack.io/reservation": "none"}
WEBHOOKS = "MutatingWebhookConfiguration"
KUEUE_CONFIG = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True}


@pytest.fixture(scope="module")
def ansible(ansible):
    ansible.variables["binder_raw_resource_names"] = "on-demand"
    return ansible


@pytest.fixture(scope="module")
def binder_flags():
    return ["--gpu-raw-resource-names=on-demand"]


@pytest.fixture(scope="module")
def admin(control_plane, binder):
    return Plugin(control_plane.kubeconfig)


def tenant_of(control_plane, name):
    for command in (
        f"create rolebinding orders -n {name} --clusterrole=gpuhold:claim-editor --user={name}",
        f"create role pods -n {name} --verb=list --resource=pods",
        f"create rolebinding pods -n {name} --role=pods --user={name}",
    ):
        assert control_plane.kubectl(*command.split()).returncode == 0
    tenant = Plugin(control_plane.kubeconfig_for(name))
    eventually(lambda: "There is no pod" in tenant(f"explain {name}/pod/none").error)
    return tenant


def problems(admin):
    return [each for each in admin.json("doctor")["findings"] if each["level"] != "ok"]


def test_a_tenant_reserves_fills_grows_and_releases(api, admin, binder, control_plane, kubelets):
    fleet = Fleet(api, "lab", {"a": 2, "b": 3}, kubelets)
    tenant = tenant_of(control_plane, "lab")
    assert "--wait it is queued" in tenant("reserve lab/team --class lab --replicas 6").error
    for _ in range(2):
        ordered = tenant("reserve lab/Team --class lab --replicas 2 --timeout 60s")
        assert (ordered.status, ordered.out) == (0, "Reservation team holds 2 blocks of 1 unit of class lab.\n")
    assert fleet.resource in ordered.err
    assert "--replicas=3'" in tenant("reserve lab/team --class lab --replicas 3").error
    assert "cannot change" in tenant("reserve lab/team --class lab --count 2").error
    assert "You may not list GPUReservations in all namespaces" in tenant("reservations -A").error

    for name, labels in (("first", None), ("second", None), ("paying", ON_DEMAND)):
        api.create(objects.pod(name, {fleet.resource: 1}, namespace="lab", labels=labels))
        api.wait_for_phase("Pod", name, "Running", "lab")
    api.create(objects.pod("third", {fleet.resource: 1}, namespace="lab"))
    api.wait_for(
        "Pod", "third", lambda found: "gpuhold.held" in objects.condition(found, "PodScheduled")["message"], "lab"
    )
    api.wait_for("GPUReservation", "team", lambda found: found["status"]["usedUnits"] == 2, "lab")

    assert tenant("reservations -n lab").rows[1].startswith("team lab 1 2/2 Active 2 2 - ")
    full = "Waits: ReservationFull: reservation team is full: it holds 2 units, used by pod/first, pod/second"
    for user in (tenant, admin):
        assert full in user("explain lab/pod/third").rows
        assert "lab-a 2 2 pod/first, pod/second" in user("explain lab/reservation/team").rows
    assert sum("reservation/team" in row for row in tenant("claims -n lab").rows) == 2
    assert admin("nodes").rows[1:] == ["lab-a Ready lab ## 2 0 0 0 0 2 0", "lab-b Ready lab #.. 1 0 0 2 0 0 1"]
    assert "lab/team 2 2 pod/first, pod/second" in admin("nodes lab-a").rows
    assert "lab pod/first lab-a 1 reservation/team" in admin("drain-preview lab-a").rows
    samples = [each for family in text_string_to_metric_families(binder.metrics()) for each in family.samples]
    assert [each.value for each in samples if each.name == "gpuhold_reservation_used_units"] == [2]
    block = next(each["name"] for each in tenant.json("claims -n lab")["items"] if each["reservation"])
    assert "is a block of reservation team" in tenant(f"release lab/{block}").error

    scale = tenant.json("explain lab/pod/third")["fixes"][1].split("'")[1].split()[1:]
    assert control_plane.kubectl(*scale, "--as=lab").returncode == 0
    api.wait_for_phase("Pod", "third", "Running", "lab")

    assert tenant("claim lab/team --class lab --timeout 60s").status == 0
    assert "both a claim and a reservation" in tenant("release lab/team").error
    assert tenant("release lab/gpuclaim/team --timeout 60s").out == "Claim team is released.\n"
    assert "The others are billed until the pods on" in tenant("release lab/team").out
    assert "stop its pods" in tenant("explain lab/team").out
    for name in ("first", "second", "third"):
        api.delete("Pod", name, "lab", gracePeriodSeconds=0)
    api.wait_gone("GPUReservation", "team", "lab")
    groups = {(each["reservation"], each["type"]) for each in admin.json("usage --by reservation,type")["items"]}
    assert {("team", "Held"), ("", "OnDemand")} <= groups


def test_doctor_finds_what_keeps_shares_from_working(api, admin, binder):
    fleet = Fleet(api, "ill", {"a": 2})
    assert admin("reserve ill/team --class ill --timeout 60s").status == 0
    assert problems(admin) == []

    install_kueue(api)
    grant = api.get("ClusterRoleBinding", "gpuhold:share-publisher")
    try:
        binder.terminate()
        api.patch("ClusterRoleBinding", "gpuhold:share-publisher", {"subjects": []})
        api.patch_status("Node", "ill-a", {"allocatable": {f"gpuhold.held.ill.team.{fleet.resource}": None}})
        hooks = api.get(WEBHOOKS, "gpuhold")["webhooks"]
        for condition in next(each for each in hooks if each["name"].startswith("gpu-pods."))["matchConditions"]:
            condition["expression"] = condition["expression"].replace(fleet.resource, "example.com/other")
        api.patch(WEBHOOKS, "gpuhold", {"webhooks": hooks})
        found = [each for each in problems(admin) if each["check"] not in ("leader", "webhooks")]
    finally:
        api.patch("ClusterRoleBinding", "gpuhold:share-publisher", {"subjects": grant["subjects"]})
        binder.restart()
    assert [(each["check"], each["level"], each["objects"]) for each in found] == [
        ("shares", "fault", []),
        ("shares", "fault", ["ill-a"]),
        ("shares", "fault", ["gpu-pods.gpu.cozystack.io"]),
        ("kueue", "fault", ["default/kueue-manager-config"]),
    ]

    cured = KUEUE_CONFIG + "resources: {excludeResourcePrefixes: [gpuhold.]}"
    api.patch("ConfigMap", "kueue-manager-config", {"data": {"controller_manager_config.yaml": cured}}, "default")
    eventually(lambda: problems(admin) == [])


def install_kueue(api):
    """As much of it as the doctor reads."""
    version = {"name": "v1beta2", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"kind": "ClusterQueue", "plural": "clusterqueues"}
    spec = {"group": "kueue.x-k8s.io", "scope": "Cluster", "names": names, "versions": [version]}
    metadata = {"name": "clusterqueues.kueue.x-k8s.io"}
    api.create(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": metadata,
            "spec": spec,
        }
    )
    metadata = {"name": "kueue-manager-config", "namespace": "default"}
    api.create(
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata,
            "data": {"controller_manager_config.yaml": KUEUE_CONFIG},
        }
    )
    labels, volumes = {"app": "manager"}, [{"name": "manager-config", "configMap": {"name": metadata["name"]}}]
    template = {"metadata": {"labels": labels}, "spec": objects.pod("", volumes=volumes)["spec"]}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    metadata = {"name": "kueue-controller-manager", "namespace": "default"}
    api.create({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
