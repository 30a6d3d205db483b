"""Pods and VMIs that ask for GPUs and name no claim, and copies of pods that we have changed."""

import json

import pytest

from gpuhold.admission.bindings import admit_binding
from gpuhold.admission.gpu_pods import admit_gpu_pod, admit_gpu_vmi
from gpuhold.admission.match_conditions import set_match_conditions
from gpuhold.admission.reservations import admit_reservation
from gpuhold.admission.review import DeniedError, Request
from gpuhold.api import names
from lab import vms
from lab.objects import RESOURCE, gpu_budget, gpu_claim, gpu_class, gpu_reservation, node, pod
from lab.paper_shares import FREE, held, on_demand_cluster
from lab.workloads import any_of

TOLERATION = {"key": "gpu", "operator": "Exists"}
CHOOSE, CLASS = names.RESERVATION_LABEL, names.CLASS_LABEL
TEMPLATE = vms.consumer([{"claimTemplate": {"className": "l40s", "count": 2}}])


def gpu_pod(units=1, **fields):
    return pod("p", {RESOURCE: units}, **fields)


def shares(body):
    limits = body["spec"]["containers"][0]["resources"]["limits"]
    return {name: int(units) for name, units in limits.items() if name.startswith("gpuhold.")}


def ask(webhook, cluster, body, **options):
    return webhook(cluster.view, cluster.config, Request(body, namespace="default"), **options)


@pytest.fixture(scope="module")
def cluster():
    """old has a block of 1 on n0, only for the label app=old. new has a block of 4 on n1."""
    offer = gpu_class("l40s", tolerations=[TOLERATION], runtimeClassName="nvidia", maxCount=4)
    old = gpu_reservation("old", "l40s", podSelector={"matchLabels": {"app": "old"}})
    return on_demand_cluster(offer, old, gpu_reservation("new", "l40s", 4))


@pytest.mark.parametrize(
    ("units", "fields", "share", "warning"),
    [
        (1, {}, held("new"), None),
        (1, {"labels": {"app": "old"}}, held("old"), "old, new all match"),
        (2, {"labels": {"app": "old"}}, held("new"), "old has blocks of 1"),
        (1, {"labels": {CHOOSE: "Old"}}, held("old"), None),
        (1, {"labels": {CHOOSE: "None"}}, FREE, None),
        (1, {"labels": {CLASS: "L40S"}}, held("new"), None),
        (1, {"nodeSelector": {"zone": "n0"}}, FREE, None),
        (
            1,
            {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": any_of(("zone", "n0"))}}},
            FREE,
            None,
        ),
    ],
)
def test_which_share_a_pod_gets(cluster, units, fields, share, warning):
    body, warnings, _ = cluster.admit(gpu_pod(units, **fields))
    assert shares(body) == {share: units}
    assert [warning in each for each in warnings] == [True] * bool(warning)
    assert (body["spec"]["tolerations"], body["spec"]["runtimeClassName"]) == ([TOLERATION], "nvidia")
    assert ("schedulingGates" in body["spec"]) is (share == FREE)


def test_each_container_gets_as_much_of_the_share_as_it_asks_of_the_gpus(cluster):
    init = [{"name": "warm", "resources": {"limits": {RESOURCE: "2"}}}, {"name": "plain"}]
    spec = cluster.admit(gpu_pod(initContainers=init)).object["spec"]
    assert [each.get("resources", {}).get("limits", {}).get(held("new")) for each in spec["initContainers"]] == [
        "2",
        None,
    ]


@pytest.mark.parametrize(
    ("units", "fields", "cause"),
    [
        (1, {"labels": {CHOOSE: "typo"}}, "has no reservation typo"),
        (2, {"labels": {CHOOSE: "old"}}, "has blocks of 1"),
        (1, {"labels": {CLASS: "h100"}}, "names h100, which is no class"),
        (1, {"nodeSelector": {"zone": "typo"}}, "no node with .* suits"),
        (1, {"nodeName": "n0"}, "only the scheduler"),
        (5, {}, "maxCount of 4"),
    ],
)
def test_refusals(cluster, units, fields, cause):
    with pytest.raises(DeniedError, match=cause):
        cluster.admit(gpu_pod(units, **fields))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"duration": "1s"}, "team has expired"),
        ({"className": "typo"}, "of class typo, which does not exist"),
        ({"className": "mi300"}, "holds amd.com/gpu; ask for that"),
    ],
)
def test_a_named_reservation_that_cannot_serve_the_pod_is_refused(spec, cause):
    classes = gpu_class("l40s"), gpu_class("mi300", "amd.com/gpu")
    cluster = on_demand_cluster(*classes, gpu_reservation("team", "l40s", **spec))
    with pytest.raises(DeniedError, match=cause):
        cluster.admit(gpu_pod(labels={CHOOSE: "team"}))


def test_a_reservation_that_is_being_deleted_takes_no_new_pod():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 2))
    cluster.launch("runs", "n0")
    cluster.delete("GPUReservation", "team")
    assert shares(cluster.admit(gpu_pod()).object) == {FREE: 1}
    with pytest.raises(DeniedError, match="team is being deleted"):
        cluster.admit(gpu_pod(labels={CHOOSE: "team"}))


@pytest.mark.parametrize(("zone", "share"), [("n1", held("team")), ("n0", FREE)])
def test_a_pod_waits_for_a_pending_reservation_only_if_its_nodes_could_suit(zone, share):
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 4, 2, nodeSelector={"zone": "n1"}))
    assert cluster.state("team") == "Pending:Capacity"
    assert shares(cluster.admit(gpu_pod(nodeSelector={"zone": zone})).object) == {share: 1}


@pytest.mark.parametrize(
    ("default", "fields", "chosen"),
    [
        (False, {}, None),
        (True, {}, "b"),
        (True, {"nodeSelector": {"zone": "n0"}}, "a"),
        (True, {"labels": {CLASS: "a"}}, "a"),
    ],
)
def test_which_of_several_classes_serves_it_even_if_its_node_is_cordoned(default, fields, chosen):
    cluster = on_demand_cluster(
        gpu_class("a", nodeSelector={"zone": "n0"}), gpu_class("b", nodeSelector={"zone": "n1"}, default=default)
    )
    cluster.cordon("n0")
    if not chosen:
        with pytest.raises(DeniedError, match=r"choose one with the label .*: a, b"):
            cluster.admit(gpu_pod(**fields))
        return
    annotation = cluster.admit(gpu_pod(**fields)).object["metadata"]["annotations"][names.CLAIMS_ANNOTATION]
    assert json.loads(annotation) == [{"claimTemplate": {"className": chosen, "count": 1}}]


def test_a_pod_draws_on_a_reservation_for_one_resource_and_pays_on_demand_for_another():
    both = node("both", {RESOURCE: 1, "amd.com/gpu": 1})
    cluster = on_demand_cluster(
        both, gpu_class("l40s"), gpu_class("mi", "amd.com/gpu"), gpu_reservation("team", "l40s"), nodes=0
    )
    cluster.add(cluster.admit(pod("p", {RESOURCE: 1, "amd.com/gpu": 1})).object)
    cluster.pass_time()
    cluster.schedule("p", "both")
    cluster.pass_time()
    assert shares(cluster.find("Pod", "p")) == {held("team"): 1, "gpuhold.free.mi.amd.com/gpu": 1}
    assert sorted(each["status"]["phase"] for each in cluster.all("GPUClaim")) == ["Attached", "Bound"]


@pytest.mark.parametrize("mode", ["allowed", "forbidden"])
def test_the_other_modes_change_only_pods_that_draw_on_a_reservation(mode):
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"), raw_requests=mode)
    assert shares(cluster.admit(gpu_pod()).object) == {held("team"): 1}
    assert cluster.admit(gpu_pod(2)).object == gpu_pod(2)
    assert shares(cluster.admit(pod("p", **TEMPLATE)).object) == {}


def test_an_exempt_namespace_stays_raw_but_may_draw_on_a_reservation(cluster):
    assert shares(ask(admit_gpu_pod, cluster, gpu_pod(), is_exempt=True).object) == {held("new"): 1}
    for raw in gpu_pod(5), gpu_pod(nodeName="n0"):
        assert ask(admit_gpu_pod, cluster, raw, is_exempt=True).object == raw


def test_no_share_is_added_under_a_leader_that_does_not_publish_them():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"))
    cluster.patch("GPUSettings", "cluster", {"spec": {"term": "gpu-binder-of-the-release"}})
    assert cluster.admit(gpu_pod()).object == gpu_pod()
    assert shares(cluster.admit(pod("p", **TEMPLATE)).object) == {}


def test_a_template_pod_gets_the_free_share_unless_it_asks_for_fewer_than_it_is_billed(cluster):
    assert shares(cluster.admit(pod("p", **TEMPLATE)).object) == {FREE: 2}
    assert shares(cluster.admit(gpu_pod(1, **TEMPLATE)).object) == {}


def test_a_forged_launcher_mark_does_not_survive_the_label_that_we_add(cluster):
    forged = gpu_pod(labels={CHOOSE: "none"}, annotations={names.LAUNCHER_ANNOTATION: "victim"})
    assert names.LAUNCHER_ANNOTATION not in cluster.admit(forged).object["metadata"]["annotations"]


def copy_of(cluster, name):
    found = json.loads(json.dumps(cluster.find("Pod", name)))
    kept = {
        key: found["metadata"][key]
        for key in ("namespace", "labels", "annotations", "finalizers")
        if key in found["metadata"]
    }
    return found | {"metadata": kept | {"name": "copy"}}


def test_a_copy_of_an_on_demand_pod_is_decided_afresh():
    cluster = on_demand_cluster()
    cluster.submit("p")
    cluster.add(gpu_reservation("team", "l40s"))
    cluster.pass_time()
    body = cluster.admit(copy_of(cluster, "p")).object
    assert shares(body) == {held("team"): 1}
    assert [body["metadata"][key] for key in ("labels", "annotations", "finalizers")] == [{}, {}, []]


@pytest.mark.parametrize("is_marked", [True, False])
@pytest.mark.parametrize(
    "own", [{}, {"requiredDuringSchedulingIgnoredDuringExecution": any_of(("zone", "n0"), ("zone", "n1"))}]
)
def test_a_copy_of_a_pinned_pod_loses_the_pin_and_keeps_its_own_affinity(is_marked, own):
    cluster = on_demand_cluster(gpu_claim("train", "l40s"))
    cluster.add(cluster.admit(pod("p", affinity={"nodeAffinity": own}, **vms.consumer(["train"]))).object)
    cluster.pass_time()
    copy = copy_of(cluster, "p")
    if not is_marked:
        del copy["metadata"]["annotations"][names.PINNED_ANNOTATION]
    assert cluster.admit(copy).object["spec"]["affinity"] == {"nodeAffinity": own}


@pytest.mark.parametrize(
    "fields", [{"owner": "DaemonSet", "limits": {RESOURCE: 1}}, {"owner": "ReplicaSet", "limits": None}]
)
def test_a_node_that_the_pod_itself_asks_for_is_kept(cluster, fields):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n0"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    body = pod("p", fields["limits"], affinity=affinity, **TEMPLATE)
    body["metadata"]["ownerReferences"] = [{"kind": fields["owner"], "controller": True}]
    assert cluster.admit(body).object["spec"]["affinity"] == affinity


@pytest.mark.parametrize(
    ("mode", "units", "cause"), [("forbidden", 2, "only through claims and reservations"), ("on-demand", 5, "maxCount")]
)
def test_a_vmi_is_refused_only_where_its_launcher_would_be(mode, units, cause):
    cluster = on_demand_cluster(gpu_class("l40s", maxCount=4), gpu_reservation("team", "l40s"), raw_requests=mode)
    fits = vms.vmi("vm", gpus=[RESOURCE])
    assert ask(admit_gpu_vmi, cluster, fits).object == fits
    with pytest.raises(DeniedError, match=cause):
        ask(admit_gpu_vmi, cluster, vms.vmi("vm", gpus=[RESOURCE] * units))


def test_only_a_pod_without_a_share_may_be_bound_by_hand():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"))
    cluster.submit("reserved")
    assert ask(admit_binding, cluster, {"metadata": {"name": "plain"}}).provisional
    with pytest.raises(DeniedError, match="only the scheduler"):
        ask(admit_binding, cluster, {"metadata": {"name": "reserved"}})


@pytest.mark.parametrize(("replicas", "reason"), [(3, "Capacity"), (4, "Budget")])
def test_a_reservation_that_does_not_fit_whole_is_refused_or_queued(replicas, reason):
    cluster = on_demand_cluster(gpu_budget("all", {"total": 9}))
    with pytest.raises(DeniedError, match=rf"reservation team \({reason}\)"):
        ask(admit_reservation, cluster, gpu_reservation("team", "l40s", 3, replicas))
    queued = ask(admit_reservation, cluster, gpu_reservation("team", "l40s", 3, replicas, wait=True))
    assert (queued.object["metadata"]["finalizers"], len(queued.warnings)) == ([names.RESERVATION_FINALIZER], 1)


@pytest.mark.parametrize("spec", [{"count": 0}, {"count": "two"}, {"replicas": 4097}, {"className": "L40S"}])
def test_an_invalid_reservation_is_left_to_the_schema(cluster, spec):
    body = gpu_reservation("team", "l40s")
    body["spec"] |= spec
    assert ask(admit_reservation, cluster, body).object == body


def test_a_reservation_whose_name_is_taken_is_left_to_the_api_server(cluster):
    assert ask(admit_reservation, cluster, gpu_reservation("new", "l40s", 4)).provisional


def test_a_reservation_is_refused_if_no_node_could_store_its_share():
    resource = ".".join(["vendor" * 10] * 3) + "/gpu"
    cluster = on_demand_cluster(gpu_class("long", resource), node("n", {resource: 1}))
    ask(admit_reservation, cluster, gpu_reservation("team", "long"))
    with pytest.raises(DeniedError, match=r"NameTooLong.*choose a shorter name"):
        ask(admit_reservation, cluster, gpu_reservation("team" * 15, "long"))


@pytest.mark.parametrize(("mode", "warnings"), [("allowed", 1), ("forbidden", 0)])
def test_ordering_a_reservation_warns_where_no_hold_is_firm(mode, warnings):
    admitted = ask(admit_reservation, on_demand_cluster(raw_requests=mode), gpu_reservation("team", "l40s"))
    assert len(admitted.warnings) == warnings


def test_the_match_conditions_follow_the_resource_names_and_keep_the_installed_ones():
    installed = {"name": "installed", "expression": "true"}
    webhooks = [{"name": f"gpu-pods.{names.GROUP}", "matchConditions": [installed]}, {"name": f"pods.{names.GROUP}"}]
    changes = [set_match_conditions(webhooks, each) for each in (["a.io/x"], ["a.io/x"], ["b.io/y"])]
    assert changes == [True, False, True]
    kept, ours = webhooks[0]["matchConditions"]
    assert (kept, '["b.io/y"]' in ours["expression"], "matchConditions" in webhooks[1]) == (installed, True, False)
