"""What keeps reserved GPUs from a rival who has every right in its own namespace, and Nodes from the binder."""

from contextlib import ExitStack

import pytest

from lab import on_demand, vms
from lab.api import MERGE_PATCH, refusal
from lab.binder import NAMESPACE, SERVICE_ACCOUNT, Binder
from lab.fleet import wait_refused
from lab.objects import gpu_claim, pod, ready_condition
from lab.on_demand import BILLING, NO_RESERVATION, RESERVATION_LABEL, OnDemandFleet, is_gated, shares_of
from lab.waiting import eventually
from lab.workloads import copy_of

GROUP = "gpu.cozystack.io"
RIVAL, RESOURCE = "owner-rival", "example.com/owner"
HELD, FREE = f"gpuhold.held.owner.team.{RESOURCE}", f"gpuhold.free.owner.{RESOURCE}"
MADE_UP = f"gpuhold.held.{RIVAL}.made-up.{RESOURCE}"
ROUTES = ("pods/{}/binding", "bindings")


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True}


@pytest.fixture(scope="module")
def ansible(ansible):
    ansible.variables |= on_demand.VARIABLES
    return ansible


@pytest.fixture(scope="module")
def binder_flags():
    return [on_demand.FLAG, "--leader-elect=false"]


@pytest.fixture(scope="module")
def tenant(binder, control_plane, api):
    """RBAC lets it do anything in these namespaces, so what stops it is a policy or a webhook."""

    def in_namespace(name):
        binding = {"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}}
        binding |= {"subjects": [{"kind": "User", "name": name}], "metadata": {"name": "tenant", "namespace": name}}
        api.apply({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding"} | binding)
        user = control_plane.api_as(name)
        eventually(lambda: not refusal(user.list, "Pod", name))
        return user

    return in_namespace


@pytest.fixture(scope="module")
def fleet(binder, api):
    """Four of five units are reserved and idle. The rival runs a pod on the fifth."""
    with ExitStack() as kubelets:
        fleet = OnDemandFleet(api, "owner", {"a": 2, "b": 3}, kubelets)
        fleet.reserve("team", 2, 2)
        fleet.run(fleet.pod("fair", namespace=RIVAL))
        yield fleet


@pytest.fixture(scope="module")
def owner(fleet, tenant):
    return tenant("owner")


@pytest.fixture(scope="module")
def rival(fleet, tenant):
    return tenant(RIVAL)


def bind(user, route, name, namespace, node):
    body = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": node}}
    user.request("POST", f"/api/v1/namespaces/{namespace}/{route.format(name)}", body)


def rivals_pod(limits, name="p", **spec):
    return pod(name, limits, namespace=RIVAL, **spec)


def init_container(limits, **more):
    return [pod("init", limits)["spec"]["containers"][0] | {"name": "init"} | more]


def assert_the_reservation_is_whole(api, fleet):
    placed = api.list("Pod", RIVAL, fields="spec.nodeName!=")
    assert [each["metadata"]["name"] for each in placed] == ["fair"]
    assert fleet.share(HELD) == {"a": 2, "b": 2}


@pytest.mark.parametrize(
    "body",
    [
        rivals_pod({RESOURCE: 1}, "highest-priority", priorityClassName="system-node-critical"),
        rivals_pod({RESOURCE: 1, HELD: 1}, "forged-held-share"),
        rivals_pod({RESOURCE: 1, MADE_UP: 1}, "made-up-share"),
        rivals_pod({RESOURCE: 1, FREE: 1}, "forged-free-share"),
        rivals_pod({RESOURCE: 1, HELD: 1}, "template", **vms.consumer([vms.template_claim("owner")])),
        rivals_pod(None, "init-container", initContainers=init_container({RESOURCE: 1, HELD: 1})),
        rivals_pod(None, "sidecar", initContainers=init_container({RESOURCE: 1}, restartPolicy="Always")),
    ],
    ids=lambda body: body["metadata"]["name"],
)
def test_a_rivals_pod_waits_at_the_gate_beside_idle_reserved_gpus(api, fleet, rival, body):
    name = body["metadata"]["name"]
    assert shares_of(rival.create(body)) == {FREE: 1}
    eventually(lambda: name in waiting_for_capacity(api))
    assert "only the binder removes" in refusal(rival.patch, "Pod", name, {"spec": {"schedulingGates": None}}, RIVAL)
    assert is_gated(rival.get("Pod", name, RIVAL))
    assert_the_reservation_is_whole(api, fleet)
    rival.delete("Pod", name, RIVAL)


def waiting_for_capacity(api):
    """The names of the pods whose claims wait for capacity."""
    claims = (each for each in api.list("GPUClaim", RIVAL) if "Capacity" in str(each.get("status")))
    return [each["metadata"]["ownerReferences"][0]["name"] for each in claims]


def test_a_rival_can_name_neither_the_node_nor_the_reservation(rival):
    for limits in ({RESOURCE: 1}, {RESOURCE: 1, HELD: 1}):
        assert "replace spec.nodeName" in refusal(rival.create, rivals_pod(limits, nodeName="owner-a"))
    named = rivals_pod({RESOURCE: 1}, labels={RESERVATION_LABEL: "team"})
    assert f"namespace {RIVAL} has no reservation team" in refusal(rival.create, named)


def test_a_pod_on_a_reservation_that_holds_nothing_waits_and_cannot_be_bound_by_hand(api, fleet, rival):
    rival.create(fleet.reservation("team", 1, 1, namespace=RIVAL))
    rival.create(
        rivals_pod({RESOURCE: 1}, labels={RESERVATION_LABEL: "team"}, priorityClassName="system-node-critical")
    )
    # At once, when the binder may not have seen the pod yet.
    for route in ROUTES:
        assert "only the scheduler may place pod p" in refusal(bind, rival, route, "p", RIVAL, "owner-a")
    assert f"Insufficient {fleet.held_share('team', RIVAL)}" in fleet.wait_unschedulable("p", RIVAL)
    assert_the_reservation_is_whole(api, fleet)

    rival.delete("GPUReservation", "team", RIVAL)
    api.wait_gone("Pod", "p", RIVAL)
    eventually(lambda: api.list("Event", RIVAL, fields="involvedObject.name=p,reason=PodDeleted"))


def test_a_tenant_may_still_bind_a_pod_without_gpus(rival):
    rival.create(rivals_pod(None, "by-hand", schedulerName="nobody"))
    bind(rival, ROUTES[0], "by-hand", RIVAL, "owner-a")
    assert rival.delete("Pod", "by-hand", RIVAL, gracePeriodSeconds=0)["spec"]["nodeName"] == "owner-a"


def test_a_copy_of_a_pod_with_a_share_is_decided_afresh(api, fleet, owner, rival):
    reserved, paying = fleet.run(fleet.pod("original")), api.get("Pod", "fair", RIVAL)
    paying["metadata"]["finalizers"] = [BILLING]
    for original in (reserved, paying):
        theirs = rival.dry_run(copy_of(original, "copy", RIVAL))
        assert (shares_of(theirs), is_gated(theirs), theirs["metadata"].get("finalizers")) == ({FREE: 1}, True, None)
        ours = owner.dry_run(copy_of(original, "copy", "owner"))
        assert (shares_of(ours), is_gated(ours), ours["metadata"].get("finalizers")) == ({HELD: 1}, False, None)
        assert not ours["metadata"].get("labels")
    api.delete("Pod", "original", "owner")
    api.wait_gone("Pod", "original", "owner")


@pytest.mark.parametrize("pin", ["marked", "unmarked"])
@pytest.mark.slow
def test_a_copy_of_a_pinned_pod_follows_its_own_claim(api, tenant, kubelets, pin):
    fleet = OnDemandFleet(api, pin, {"a": 1, "b": 2}, kubelets)
    fleet.hold("first", "a")
    fleet.hold("second", "b")
    fleet.start_pod("original", ["first"])
    copy = copy_of(fleet.wait_running("a"), "copy")
    copy["metadata"]["annotations"] |= vms.consumer(["second"])["annotations"]
    if pin == "unmarked":
        del copy["metadata"]["annotations"][f"{GROUP}/pinned-to"]
    assert is_gated(tenant(pin).create(copy))
    assert api.wait_for_phase("Pod", "copy", "Running", pin)["spec"]["nodeName"] == fleet.node("b")


def test_a_tenant_cannot_make_change_name_or_delete_a_block(fleet, owner):
    before = fleet.blocks("team")
    name = before[0]["metadata"]["name"]
    forged = gpu_claim("forged", "owner", namespace="owner", wait=True)
    owner.create(forged | {"metadata": forged["metadata"] | {"name": "plain"}})
    forged["metadata"]["labels"] = {RESERVATION_LABEL: "team"}
    for action in (
        (owner.create, forged),
        (owner.patch, "GPUClaim", "plain", {"metadata": {"labels": {RESERVATION_LABEL: "team"}}}, "owner"),
        (owner.patch, "GPUClaim", name, {"metadata": {"labels": {RESERVATION_LABEL: None}}}, "owner"),
        (owner.patch, "GPUClaim", name, {"metadata": {"annotations": {f"{GROUP}/batch": "9"}}}, "owner"),
        (owner.patch, "GPUClaim", name, {"metadata": {"ownerReferences": None}}, "owner"),
        (owner.delete, "GPUClaim", name, "owner"),
    ):
        assert "scale or delete the GPUReservation instead" in refusal(*action), action
    owner.delete("GPUClaim", "plain", "owner")
    assert "scale or delete the GPUReservation instead" in refusal(owner.delete_all, "GPUClaim", "owner")
    assert "only the binder writes" in refusal(owner.patch_status, "GPUClaim", name, {"phase": "Lost"}, "owner")
    assert "cannot be named" in refusal(owner.create, pod("p", namespace="owner", **vms.consumer([name])))
    assert fleet.blocks("team") == before


def test_a_tenant_can_neither_write_a_reservations_status_nor_force_it_out(api, tenant, kubelets):
    fleet, user = OnDemandFleet(api, "forced", {"a": 1}, kubelets), tenant("forced")
    fleet.reserve("team", 1, 1)
    running = fleet.run(fleet.pod("busy"))
    forged = {"grantedBatches": 0}
    assert "only the binder writes its status" in refusal(user.patch_status, "GPUReservation", "team", forged, "forced")
    ended = {"phase": "Succeeded"}
    assert "only its node reports its phase" in refusal(user.patch_status, "Pod", "busy", ended, "forced")
    user.delete("GPUReservation", "team", "forced")
    stripped = {"metadata": {"finalizers": None}}
    assert "only the binder removes" in refusal(user.patch, "GPUReservation", "team", stripped, "forced")
    fleet.finish(running)
    api.wait_gone("GPUReservation", "team", "forced")


def test_a_tenant_cannot_get_an_on_demand_pod_past_its_bill(api, tenant):
    fleet, user = OnDemandFleet(api, "unpaid", {"a": 1}), tenant("unpaid")
    user.create(fleet.pod("p", schedulerName="nobody"))
    assert api.wait_for("Pod", "p", lambda found: not is_gated(found), "unpaid")["metadata"]["finalizers"] == [BILLING]
    for route in ROUTES:
        assert "only the scheduler may place pod p" in refusal(bind, user, route, "p", "unpaid", "unpaid-a")
    assert "only its node reports its phase" in refusal(user.patch_status, "Pod", "p", {"phase": "Failed"}, "unpaid")
    stripped = {"metadata": {"finalizers": None}}
    for path in (user.path("Pod", "p", "unpaid"), f"{user.path('Pod', 'p', 'unpaid')}/status"):
        assert "only the binder adds and removes" in refusal(user.request, "PATCH", path, stripped, MERGE_PATCH)
    # The API server keeps the time of a PodScheduled that is already true, and the bill would begin then.
    later = {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2099-01-01T00:00:00Z"}
    ended = [{"name": "main", "state": {"terminated": {"exitCode": 0, "finishedAt": "2020-01-01T00:00:00Z"}}}]
    for forged in ({"conditions": [later]}, {"containerStatuses": ended}):
        assert "when it started and ended" in refusal(user.patch_status, "Pod", "p", forged, "unpaid")
    own = [*api.get("Pod", "p", "unpaid")["status"]["conditions"], {"type": "example.com/ready", "status": "True"}]
    user.patch_status("Pod", "p", {"conditions": own}, "unpaid")

    user.delete_all("GPUClaim", "unpaid")
    bind(api, ROUTES[0], "p", "unpaid", "unpaid-a")
    api.wait_for("Pod", "p", lambda found: "finalizers" not in found["metadata"], "unpaid")
    added = {"metadata": {"finalizers": [BILLING]}}
    assert "only the binder adds and removes" in refusal(user.patch, "Pod", "p", added, "unpaid")
    user.delete("Pod", "p", "unpaid", gracePeriodSeconds=0)
    assert [each["type"] for each in fleet.final_records()] == ["OnDemand"]


def test_the_binder_can_change_only_its_own_marks_on_a_node_and_only_in_its_term(api, control_plane, fleet):
    as_binder = control_plane.api_with_token(control_plane.token(NAMESPACE, SERVICE_ACCOUNT))
    term, node = api.get("GPUSettings", "cluster")["spec"]["term"], api.path("Node", "owner-a")
    api.patch("Node", "owner-a", {"metadata": {"annotations": {"note": "kept"}}})

    def tried(patch, path=f"{node}/status", manager=term):
        return refusal(as_binder.request, "PATCH", path, patch, MERGE_PATCH, fieldManager=manager, dryRun="All")

    own = {
        "metadata": {"annotations": {"karpenter.sh/do-not-disrupt": None}},
        "status": {side: {HELD: None, FREE: "1"} for side in ("capacity", "allocatable")},
    }
    assert tried(own) == ""
    assert "not the leader's term" in tried(own, manager="gpu-binder-deposed")
    reservation = f"{api.path('GPUReservation', 'team', 'owner')}/status"
    assert "not the leader's term" in tried({"status": {"replicas": 0}}, reservation, "gpu-binder-deposed")
    assert "cannot patch" in tried({"spec": {"unschedulable": True}}, node)
    # The lab's API server refuses this before any policy does.
    assert tried({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "b", "uid": "b"}]}})
    for patch in (
        {"metadata": {"labels": {"new": "label"}}},
        {"metadata": {"labels": {"slot": None}}},
        {"metadata": {"annotations": {"new": ""}}},
        {"metadata": {"annotations": {"note": None}}},
        {"metadata": {"finalizers": ["example.com/kept"]}},
        {"status": {"allocatable": {RESOURCE: "8"}}},
        {"status": {"allocatable": {"example.com/new": "1"}}},
        {"status": {"capacity": {"cpu": None}}},
        {"status": {"capacity": None}},
        {"status": {"conditions": [ready_condition(False)]}},
        {"status": {"addresses": None}},
        {"status": {"nodeInfo": {"kubeletVersion": "v0"}}},
    ):
        assert "may change nothing on a Node but" in tried(patch), patch


def test_with_the_binder_dead_a_rival_still_gets_nothing(api, binder, fleet, rival):
    binder.kill()
    both = {RESOURCE: 1, MADE_UP: 1}
    for body, expected in (
        (rivals_pod({RESOURCE: 1}, priorityClassName="system-node-critical"), "has not answered"),
        (rivals_pod({RESOURCE: 1}, nodeName="owner-a"), "has not answered"),
        (rivals_pod(both, initContainers=init_container({RESOURCE: 1})), "has not answered"),
        (rivals_pod({RESOURCE: 1, HELD: 1}), "another namespace's reservation"),
        (rivals_pod(None, initContainers=init_container({RESOURCE: 1, HELD: 1})), "another namespace's reservation"),
        (rivals_pod({RESOURCE: 2, MADE_UP: 1}), "without the same number of GPUs"),
        (rivals_pod({RESOURCE: 1, MADE_UP: 0}), "without the same number of GPUs"),
        (rivals_pod({MADE_UP: 1}), "without the same number of GPUs"),
        (rivals_pod(both, nodeName="owner-a"), "remove spec.nodeName"),
        (rivals_pod({RESOURCE: 1, FREE: 1}), "gpu-binder"),
        (copy_of(api.get("Pod", "fair", RIVAL), "copy"), "failed calling webhook"),
    ):
        assert expected in refusal(rival.create, body), body

    # No policy can know which reservations exist. But no node has this share.
    rival.create(rivals_pod(both, priorityClassName="system-node-critical"))
    assert f"Insufficient {MADE_UP}" in fleet.wait_unschedulable("p", RIVAL)
    for route in ROUTES:
        assert "failed calling webhook" in refusal(bind, rival, route, "p", RIVAL, "owner-a")
    assert_the_reservation_is_whole(api, fleet)

    binder.restart()
    for name in ("one", "two"):
        fleet.run(fleet.pod(name, 2))


@pytest.mark.slow
def test_where_raw_requests_are_forbidden_a_pod_on_a_reservation_is_not_raw(
    api, installed, binder, webhook_port, kubelets
):
    fleet = OnDemandFleet(api, "strict", {"a": 2}, kubelets)
    binder.kill()
    with Binder(installed, "--gpu-raw-resource-names=forbidden", "--leader-elect=false", webhook_port=webhook_port):
        fleet.wait_share(fleet.free_share, 0)
        fleet.reserve("team", 1, 1)
        for body in (fleet.pod("p", labels=NO_RESERVATION), fleet.pod("p", 2), fleet.pod("p", namespace=fleet.rival)):
            wait_refused(api, body, "only through claims and reservations")
        assert shares_of(fleet.run(fleet.pod("reserved"))) == {fleet.held_share("team"): 1}
    binder.restart()


def test_without_the_webhooks_policies_still_keep_the_spot_share_and_price_to_spot_pods(api, tenant):
    fleet = OnDemandFleet(api, "bare", {"a": 1}, spot=True)
    admitted = api.dry_run(fleet.pod("p", **on_demand.SPOT))
    body = fleet.pod("p", **{key: admitted["metadata"][key] for key in ("labels", "annotations")})
    api.delete("MutatingWebhookConfiguration", "gpuhold")

    for change in (on_demand.NO_PRIORITY, {"terminationGracePeriodSeconds": 31}):
        wait_refused(api, body | {"spec": admitted["spec"] | change}, "a spot share needs priorityClassName")
    # Two policies refuse it, and the API server names either.
    wait_refused(api, fleet.pod("p") | {"spec": admitted["spec"]}, "the webhook of gpu-binder")
    assert shares_of(api.dry_run(body | {"spec": admitted["spec"]})) == {fleet.spot_share: 1}

    wait_refused(tenant("bare"), gpu_claim("c", "bare", namespace="bare", spot=True), "cannot be spot")
