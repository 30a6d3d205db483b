"""What a namespace admin may do, and each way around the rules, on the real API server."""

import pytest

from lab import stand_ins, vms
from lab.api import MERGE_PATCH, refusal
from lab.binder import NAMESPACE
from lab.install import install
from lab.objects import RESOURCE, gpu_claim, gpu_class, namespace, node, pod
from lab.vms import consumer, template_claim
from lab.waiting import eventually, wait_for

GROUP = "gpu.cozystack.io"
LABEL, CLAIMS, LAUNCHER = f"{GROUP}/claim-reference", f"{GROUP}/claims", f"{GROUP}/launcher-of"
FINALIZER = f"{GROUP}/claim-protection"
RBAC = "rbac.authorization.k8s.io"
GATE = {"name": CLAIMS}
WANTS_A_GPU = {"name": "fetch", "image": "workload", "resources": {"limits": {RESOURCE: "1"}}}
VMI = "VirtualMachineInstance"
MORE_GPU_NAMES = [f"example.com/vgpu-{number}" for number in range(600)]


@pytest.fixture(scope="module")
def control_plane_options():
    return {"controller_manager": True}


@pytest.fixture(scope="module")
def binder_flags():
    return ["--gpu-raw-resource-names=forbidden", f"--gpu-resource-names={','.join(MORE_GPU_NAMES)}"]


@pytest.fixture(scope="module")
def installed(control_plane, ansible):
    stand_ins.install(control_plane.api, *stand_ins.KUBEVIRT)
    vms.deploy_kubevirt(control_plane.api)
    ansible.variables |= {"binder_raw_resource_names": "forbidden", "binder_exempt_namespaces": "Vendor, other"}
    install(control_plane, ansible)
    return control_plane


@pytest.fixture(scope="module")
def users(binder, control_plane, api):
    """Each is named after its role in the namespace default. There, cluster-admin may use every verb."""
    for role in ("view", "edit", "admin", "cluster-admin"):
        binding = {"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": role}]}
        api.create({"apiVersion": f"{RBAC}/v1", "kind": "RoleBinding", "metadata": {"name": role}} | binding)
    users = {role: control_plane.api_as(role) for role in ("view", "edit", "admin", "cluster-admin")}
    for body in (node("gpu-1", 8), gpu_class("l40s"), namespace("vendor")):
        api.create(body)
    for role in ("view", "edit", "admin"):
        api.wait_for("ClusterRole", role, lambda found: "gpuclaims" in str(found["rules"]))
    api.wait_for("GPUClass", "l40s", lambda found: found["status"]["free"] == 8)
    users["admin"].create(gpu_claim("train", "l40s"))
    users["admin"].create(gpu_claim("queued", "l40s", 9, wait=True))
    users["admin"].create(pod("running", **consumer(["train", template_claim("l40s")])))
    users["admin"].create(pod("gated", **consumer(["queued"])))
    users["admin"].create(pod("plain"))
    api.wait_for("Pod", "running", lambda found: "schedulingGates" not in found["spec"])
    api.create(vms.vmi("machine", [template_claim("l40s")]))
    api.create(vms.vmi("plain"))
    wait_for(lambda: refusal(lambda: api.dry_run(pod("raw", {RESOURCE: 1}))), "the policies to read the settings")
    return users


@pytest.fixture(scope="module")
def tenant(users):
    """RBAC lets it do anything in its namespace, so what stops it is a policy or a webhook."""
    return users["cluster-admin"]


def restricted(body):
    """Fit for the binder's namespace, where Pod Security would refuse it before any policy of ours."""
    body["spec"]["containers"][0]["securityContext"] = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    return body


def test_admins_and_editors_manage_claims_and_viewers_read_them(users):
    for role in ("admin", "edit"):
        users[role].create(gpu_claim(role, "l40s"))
        users[role].patch("GPUClaim", role, {"metadata": {"labels": {"team": "a"}}})
        users[role].delete("GPUClaim", role)
    assert users["view"].get("GPUClaim", "train")["status"]["nodeName"] == "gpu-1"
    assert "cannot create" in refusal(lambda: users["view"].create(gpu_claim("more", "l40s")))
    assert "cannot patch" in refusal(lambda: users["admin"].patch_status("GPUClaim", "train", {"phase": "Lost"}))


@pytest.mark.parametrize("kind", ["GPUNode", "GPUBudget", "GPUUsageRecord", "GPUSettings"])
def test_a_tenant_cannot_read_the_hosters_kinds(tenant, kind):
    assert "cannot list" in refusal(lambda: tenant.list(kind))


def test_a_tenant_cannot_write_a_claims_status(tenant):
    message = refusal(lambda: tenant.patch_status("GPUClaim", "queued", {"phase": "Bound", "nodeName": "gpu-1"}))
    assert "claim queued: only the binder writes its status" in message


def test_only_an_administrator_can_force_out_a_claim_in_use(tenant, api):
    tenant.create(gpu_claim("busy", "l40s"))
    tenant.create(pod("busy", **consumer(["busy"])))
    api.wait_for("Pod", "busy", lambda found: "schedulingGates" not in found["spec"])
    tenant.patch("GPUClaim", "busy", {"metadata": {"finalizers": [FINALIZER, "example.com/mine"]}})
    tenant.delete("GPUClaim", "busy")
    tenant.patch("GPUClaim", "busy", {"metadata": {"finalizers": [FINALIZER]}})
    stripped = {"metadata": {"finalizers": None}}
    assert "claim busy: only the binder removes" in refusal(lambda: tenant.patch("GPUClaim", "busy", stripped))
    api.patch("GPUClaim", "busy", stripped)
    assert api.find("GPUClaim", "busy") is None


@pytest.mark.parametrize(
    ("field", "key"),
    [
        ("labels", "template-claim"),
        *(("annotations", key) for key in ("consumer-uid", "consumer-kind", "controller-uid")),
    ],
)
def test_the_marks_of_a_template_claim_are_the_binders(tenant, api, field, key):
    made = eventually(lambda: api.list("GPUClaim", labels=f"{GROUP}/template-claim")[0]["metadata"]["name"])
    forged, mark = gpu_claim("forged", "l40s"), {field: {f"{GROUP}/{key}": "true"}}
    forged["metadata"] |= mark
    other = {"metadata": {field: {f"{GROUP}/{key}": "other"}}}
    for name, action in {
        "forged": lambda: tenant.create(forged),
        "train": lambda: tenant.patch("GPUClaim", "train", {"metadata": mark}),
        made: lambda: tenant.patch("GPUClaim", made, other),
    }.items():
        assert f"claim {name}: only the binder sets the {field[:-1]} {GROUP}/{key}" in refusal(action)


def test_a_tenant_may_remove_other_gates_but_not_ours(tenant):
    tenant.create(pod("two-gates", **consumer(["queued"]), schedulingGates=[{"name": "example.com/queue"}]))
    tenant.patch("Pod", "two-gates", {"spec": {"schedulingGates": [GATE]}})
    message = refusal(lambda: tenant.patch("Pod", "two-gates", {"spec": {"schedulingGates": None}}))
    assert "only the binder removes the scheduling gate" in message
    assert "queued" in message


@pytest.mark.parametrize(
    ("kind", "consumer_name", "subresource"),
    [("Pod", "running", ""), ("Pod", "running", "/status"), (VMI, "machine", "")],
)
@pytest.mark.parametrize(
    ("is_consumer", "change"),
    [
        (True, {"labels": {LABEL: None}}),
        (True, {"labels": {LABEL: "false"}}),
        (True, {"annotations": {CLAIMS: "queued"}}),
        (True, {"annotations": {CLAIMS: None}}),
        (True, {"annotations": {LAUNCHER: "some-uid"}}),
        (False, {"labels": {LABEL: "true"}}),
        (False, {"annotations": {CLAIMS: "train"}}),
        (False, {"annotations": {LAUNCHER: "some-uid"}}),
    ],
)
def test_claim_references_are_fixed_at_creation(tenant, kind, consumer_name, subresource, is_consumer, change):
    path = tenant.path(kind, consumer_name if is_consumer else "plain") + subresource
    assert "is fixed at creation" in refusal(lambda: tenant.request("PATCH", path, {"metadata": change}, MERGE_PATCH))


@pytest.mark.parametrize("subresource", ["resize", "ephemeralcontainers"])
def test_other_subresources_change_neither_references_nor_gpus(tenant, api, subresource):
    before = api.get("Pod", "running")
    more = {"limits": {RESOURCE: "2"}, "requests": {RESOURCE: "2"}}
    for patch in (
        {"metadata": {"annotations": {LAUNCHER: "some-uid"}}},
        {"spec": {"containers": [before["spec"]["containers"][0] | {"resources": more}]}},
        {"spec": {"ephemeralContainers": [WANTS_A_GPU]}},
    ):
        path = f"{tenant.path('Pod', 'running')}/{subresource}"
        refusal(lambda path=path, patch=patch: tenant.request("PATCH", path, patch, MERGE_PATCH))
    after = api.get("Pod", "running")
    assert (after["spec"], after["metadata"]["annotations"]) == (before["spec"], before["metadata"]["annotations"])


def test_a_tenant_cannot_declare_its_pod_finished_but_may_edit_the_rest(tenant):
    assert "only its node reports" in refusal(lambda: tenant.patch_status("Pod", "running", {"phase": "Succeeded"}))
    assert tenant.patch("Pod", "running", {"metadata": {"labels": {"team": "a"}}})["metadata"]["labels"]["team"] == "a"


@pytest.mark.parametrize("route", ["pods/{}/binding", "bindings"])
def test_a_binding_neither_places_a_gated_pod_nor_marks_a_pod(tenant, route):
    def bind(name, **metadata):
        body = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name, **metadata},
            "target": {"name": "gpu-1"},
        }
        return refusal(lambda: tenant.request("POST", f"/api/v1/namespaces/default/{route.format(name)}", body))

    assert "schedulingGates" in bind("gated")
    for metadata in ({"annotations": {LAUNCHER: "uid"}}, {"annotations": {CLAIMS: "x"}}, {"labels": {LABEL: "true"}}):
        assert "a binding cannot change the claims of pod running" in bind("running", **metadata)


def with_host_device(instance, resource):
    instance["spec"]["domain"]["devices"]["hostDevices"] = [{"name": "card", "deviceName": resource}]
    return instance


def forged_launcher():
    instance = vms.vmi("machine", ["train"], gpus=[RESOURCE])
    instance["metadata"]["uid"] = "some-uid"
    return vms.launcher_pod(instance)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (pod("p", {RESOURCE: 1}), f"hands out {RESOURCE} only through claims and reservations; create a"),
        (pod("p", {RESOURCE: 1}), "with kubectl debug, add --profile=general --keep-labels --keep-annotations"),
        (pod("p", {"example.com/nic": 1, RESOURCE: 0, MORE_GPU_NAMES[-1]: 1}), f"hands out {MORE_GPU_NAMES[-1]} only"),
        (pod("p", initContainers=[WANTS_A_GPU]), "only through claims"),
        (pod("p", initContainers=[WANTS_A_GPU | {"restartPolicy": "Always"}]), "only through claims"),
        (vms.vmi("v", gpus=[RESOURCE]), "only through claims"),
        (with_host_device(vms.vmi("v"), RESOURCE), "only through claims"),
        (pod("p", {RESOURCE: 1}, labels={LABEL: "false"}), 'write "true"'),
        (pod("p", {RESOURCE: 1}, labels={LABEL: "true"}), "names no claim"),
        (pod("p", annotations={CLAIMS: "- train\n- eval\n"}), "(claims: - train - eval) has no effect without"),
        (vms.vmi("v") | {"metadata": pod("v", annotations={CLAIMS: "train"})["metadata"]}, "add the label"),
        (pod("p", **consumer(["train"]), nodeName="gpu-1"), "claim train runs where its GPUs are held"),
        (pod("p", {RESOURCE: 2}, **consumer(["train"])), "but gets 1 from claim train"),
        (pod("p", **consumer(["train"]), initContainers=[pod("i", {RESOURCE: 2})["spec"]["containers"][0]]), "gets 1"),
        (with_host_device(vms.vmi("v", ["queued"]), RESOURCE), "a GPU of its own"),
        (forged_launcher(), "only KubeVirt may create"),
        (pod("p", labels={LABEL: "true"}, annotations={CLAIMS: "train", LAUNCHER: "uid"}), "only KubeVirt may create"),
    ],
)
def test_a_tenant_cannot_create(tenant, body, expected):
    assert expected in refusal(lambda: tenant.create(body))


@pytest.mark.parametrize(
    "body",
    [
        pod("p", {RESOURCE: 0, "example.com/nic": 1}),
        with_host_device(vms.vmi("v"), "example.com/nic"),
        *(restricted(pod("p", {RESOURCE: 1}, namespace=name)) for name in ("vendor", "kube-system", NAMESPACE)),
    ],
)
def test_forbidden_leaves_alone(users, api, body):
    assert refusal(lambda: api.dry_run(body)) == ""


def test_a_pod_without_gpus_is_not_compared_with_each_gpu_name(tenant):
    """If each of its containers were, that would exceed what the API server lets one expression cost."""
    containers = [{"name": f"c{number}", "image": "web", "resources": {"limits": {"cpu": 1}}} for number in range(250)]
    assert refusal(lambda: tenant.dry_run(pod("p", containers=containers))) == ""


@pytest.mark.parametrize("name", ["kube-system", NAMESPACE])
def test_a_consumer_cannot_hide_where_the_webhooks_do_not_look(users, api, name):
    hidden = restricted(pod("p", namespace=name, **consumer(["train"])))
    assert "use another namespace" in refusal(lambda: api.create(hidden))


def test_a_namespace_with_running_consumers_can_be_deleted(users, api):
    api.create(namespace("leaving"))
    api.create(gpu_claim("train", "l40s", namespace="leaving"))
    api.create(pod("p", namespace="leaving", **consumer(["train", template_claim("l40s")])))
    api.wait_for("Pod", "p", lambda found: "schedulingGates" not in found["spec"], "leaving")
    api.delete("Namespace", "leaving")
    api.wait_gone("Namespace", "leaving")
    assert [each["spec"]["namespace"] for each in api.list("GPUUsageRecord")].count("leaving") == 2


def test_the_garbage_collector_can_finish_a_foreground_deletion(tenant, api):
    tenant.create(gpu_claim("owned", "l40s"))
    tenant.create(pod("owner", **consumer(["owned", template_claim("l40s")])))
    api.wait_for("Pod", "owner", lambda found: "schedulingGates" not in found["spec"])
    for kind, name, propagation in (("Pod", "owner", "Orphan"), ("GPUClaim", "owned", "Foreground")):
        tenant.delete(kind, name, propagationPolicy=propagation)
        api.wait_gone(kind, name)


def test_with_the_binder_stopped_only_new_consumers_are_refused(tenant, api, binder):
    running = api.get("Pod", "running")
    binder.kill()
    tenant.create(pod("bystander"))
    tenant.create(vms.vmi("bystander"))
    tenant.create(gpu_claim("unchecked", "l40s", 99))
    for body in (pod("late", **consumer(["train"])), vms.vmi("late", ["train"])):
        assert "failed calling webhook" in refusal(lambda body=body: tenant.create(body))
    assert "only through claims" in refusal(lambda: tenant.create(pod("raw", {RESOURCE: 1})))
    stripped = {"metadata": {"finalizers": None}}
    assert "only the binder removes" in refusal(lambda: tenant.patch("GPUClaim", "train", stripped))
    assert api.get("Pod", "running") == running
    assert api.get("GPUClaim", "train")["status"]["attachedTo"]["uid"] == running["metadata"]["uid"]
    tenant.patch("Pod", "running", {"metadata": {"labels": {"still": "editable"}}})


def test_without_the_webhooks_no_consumer_slips_past_the_gate(tenant, api):
    api.delete("MutatingWebhookConfiguration", "gpuhold")
    for spec, expected in (({}, "did not pass the webhook"), ({"nodeName": "gpu-1"}, "remove spec.nodeName")):
        body = pod("p", {RESOURCE: 1}, **consumer(["train"]), **spec)
        eventually(lambda body=body, expected=expected: expected in refusal(lambda: tenant.dry_run(body)))
