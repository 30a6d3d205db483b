"""The real API server calls the webhooks, over TLS that the binder keeps itself."""

import json
import re
import ssl
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

import pytest
import urllib3

from gpuhold.admission.certificates import LIFETIME, RENEW_BEFORE, issue
from lab import stand_ins, vms
from lab.api import ApiError
from lab.binder import NAMESPACE, USER, Binder
from lab.objects import RESOURCE, condition, gpu_claim, gpu_class, namespace, node, pod
from lab.vms import consumer
from lab.waiting import eventually, wait_for

CONFIGURATION, SECRET = "MutatingWebhookConfiguration", "gpu-binder-webhook-tls"
FINALIZER = "gpu.cozystack.io/claim-protection"
GATES = [{"name": "gpu.cozystack.io/claims"}]
TOLERATION = {"key": "gpu", "operator": "Exists"}


@pytest.fixture(scope="module", autouse=True)
def catalog(api, request):
    stand_ins.install(api, *stand_ins.KUBEVIRT)
    vms.deploy_kubevirt(api)
    request.getfixturevalue("binder")
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}}
    api.create(runtime | {"handler": "nvidia", "overhead": {"podFixed": {"cpu": "10m"}}})
    api.create(node("gpu-1", 16, labels=vms.SCHEDULABLE))
    api.create(gpu_class("l40s", tolerations=[TOLERATION], runtimeClassName="nvidia"))
    api.create(gpu_claim("spare", "l40s"))


def bundle(api):
    targets = [webhook["clientConfig"] for webhook in api.get(CONFIGURATION, "gpuhold")["webhooks"]]
    (only,) = {b64decode(target["caBundle"]).decode() for target in targets}
    return only


def connect(api, replica):
    """As the API server would: trusting only the published bundle."""
    context = ssl.create_default_context(cadata=bundle(api))
    return urllib3.HTTPSConnectionPool("127.0.0.1", replica.webhook_port, ssl_context=context, retries=False)


def admit_a_pod(api):
    body = pod("probe", **consumer(["spare"]))
    assert api.request("POST", api.path("Pod"), body, dryRun="All")["spec"]["schedulingGates"] == GATES


def webhook_calls(api):
    prefix = "apiserver_admission_webhook_request_total{"
    lines = api.request("GET", "/metrics", accept="text/plain").splitlines()
    return sum(int(line.split()[-1]) for line in lines if line.startswith(prefix))


def test_an_order_costs_one_webhook_call_and_one_write_by_the_binder(api, control_plane):
    api.wait_for_phase("GPUClaim", "spare", "Bound")
    calls = webhook_calls(api)
    assert api.create(gpu_claim("quick", "l40s"))["metadata"]["finalizers"] == [FINALIZER]
    api.wait_for_phase("GPUClaim", "quick", "Bound")

    def writes():
        targets = (each["objectRef"] for each in control_plane.writes(USER))
        return [each.get("subresource") for each in targets if each.get("name") == "quick"]

    assert wait_for(writes) == ["status"]
    api.patch("GPUClaim", "quick", {"metadata": {"labels": {"team": "a"}}})
    api.delete("GPUClaim", "quick")
    api.wait_gone("GPUClaim", "quick")
    assert webhook_calls(api) == calls + 1


def test_an_order_that_cannot_be_met_is_refused_or_queued_with_a_warning(api, control_plane):
    with pytest.raises(ApiError, match=r"claim big \(Capacity\): no node has room for 17 units .*annotate it"):
        api.create(gpu_claim("big", "l40s", 17))
    queued = control_plane.kubectl("create", "-f-", stdin=json.dumps(gpu_claim("big", "l40s", 17, wait=True)))
    assert "Warning: queued claim big (Capacity)" in queued.stderr
    assert condition(api.wait_for_phase("GPUClaim", "big", "Pending"), "Waiting")["reason"] == "Capacity"
    with pytest.raises(ApiError, match=r"spec\.count"):
        api.create(gpu_claim("none", "l40s", 0))


def test_replacing_a_claim_keeps_its_finalizer(api):
    body = gpu_claim("spare", "l40s")
    body["metadata"]["resourceVersion"] = api.wait_for_phase("GPUClaim", "spare", "Bound")["metadata"][
        "resourceVersion"
    ]
    assert api.replace(body)["metadata"]["finalizers"] == [FINALIZER]


def test_a_class_a_claim_and_a_pod_can_be_created_at_once_and_the_units_ordered_again_at_once(api):
    for body in (node("new", {"example.com/new": 1}), namespace("new"), gpu_class("new", "example.com/new")):
        api.create(body)
    api.create(gpu_claim("first", "new", namespace="new"))
    api.create(pod("p", namespace="new", **consumer(["first"])))
    api.wait_for_phase("GPUClaim", "first", "Attached", "new")
    api.delete("Pod", "p", "new")
    api.delete("GPUClaim", "first", "new")
    api.create(gpu_claim("second", "new", namespace="new"))
    api.wait_for_phase("GPUClaim", "second", "Bound", "new")


@pytest.mark.parametrize("text", [" Spare\n", "- claimTemplate:\r\n    className: l40s\r\n    count: '1'\r\n"])
def test_a_pod_gets_what_it_needs_and_keeps_its_annotation_as_typed(api, text):
    body = pod("typed", labels=consumer(["spare"])["labels"], annotations={"gpu.cozystack.io/claims": text})
    created = api.create(body)
    spec = created["spec"]
    assert spec["containers"][0]["resources"] == {"limits": {RESOURCE: "1"}, "requests": {RESOURCE: "1"}}
    assert (spec["schedulingGates"], spec["runtimeClassName"], spec["overhead"]) == (GATES, "nvidia", {"cpu": "10m"})
    assert TOLERATION in spec["tolerations"]
    assert created["metadata"]["annotations"] == body["metadata"]["annotations"]
    api.wait_for("Pod", "typed", lambda found: "schedulingGates" not in found["spec"])
    api.delete("Pod", "typed")


def test_a_large_pod_behind_a_proxy_loses_nothing_and_hears_that_its_spread_is_void(control_plane):
    env = [{"name": f"V{number}", "value": "x"} for number in range(1000)]
    containers = [{"name": "istio-proxy", "image": "proxy"}, {"name": "app", "image": "app", "env": env}]
    spread = [{"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    body = pod("large", **consumer(["spare"]), containers=containers, topologySpreadConstraints=spread)
    created = control_plane.kubectl("create", "--dry-run=server", "-ojson", "-f-", stdin=json.dumps(body))
    proxy, app = json.loads(created.stdout)["spec"]["containers"]
    assert (proxy["resources"], app["resources"]["limits"], app["env"] == env) == ({}, {RESOURCE: "1"}, True)
    assert "voids its DoNotSchedule topology spread" in created.stderr


@pytest.mark.parametrize("flags", [[], ["--server-side", "--force-conflicts"]], ids=["client-side", "server-side"])
def test_a_pinned_pods_manifest_can_be_applied_again_but_not_with_other_affinity(api, control_plane, flags):
    def apply(label, **metadata):
        terms = [{"matchExpressions": [{"key": key, "operator": "DoesNotExist"}]} for key in (label, "other")]
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
        body = pod("applied", **consumer(["spare"]), affinity=affinity, tolerations=[TOLERATION | {"key": "own"}])
        body["metadata"]["labels"] |= metadata
        return control_plane.kubectl("apply", *flags, "-f-", stdin=json.dumps(body))

    assert apply("slow").returncode == 0
    pinned = api.wait_for("Pod", "applied", lambda found: "schedulingGates" not in found["spec"])
    assert [apply("slow").stderr, apply("slow", team="a").stderr] == ["", ""]
    after = api.get("Pod", "applied")
    assert (after["spec"], after["metadata"]["labels"]["team"]) == (pinned["spec"], "a")
    assert "pod updates may not change" in apply("changed").stderr
    api.delete("Pod", "applied")


def test_a_copy_for_debugging_is_told_the_flags_with_which_it_works(api, control_plane):
    api.create(pod("faulty", **consumer(["spare"])))
    api.wait_for("Pod", "faulty", lambda found: "schedulingGates" not in found["spec"])
    command = ("debug", "faulty", "--copy-to=copy", "--image=tools", "--profile=legacy")
    flags = re.findall(r"--[a-z=-]+", control_plane.kubectl(*command).stderr.partition("denied request")[2])
    assert flags == ["--profile=general", "--keep-labels", "--keep-annotations", "--replace"]
    assert control_plane.kubectl(*command, *flags).returncode == 0
    copy = api.wait_for("Pod", "copy", lambda found: "schedulingGates" not in found["spec"])
    assert [each["resources"].get("limits") for each in copy["spec"]["containers"]] == [{RESOURCE: "1"}, None]
    api.delete("Pod", "copy")


def test_a_vmi_gets_its_gpus_and_its_launcher_the_claim(api, control_plane):
    virt = control_plane.api_with_token(control_plane.token(vms.KUBEVIRT_NAMESPACE, vms.CONTROLLER_ACCOUNT))
    api.create(gpu_claim("pair", "l40s", 2))
    body = vms.vmi("first", ["pair"])
    body["metadata"]["annotations"]["gpu.cozystack.io/launcher-of"] = "someone-elses"
    instance = api.create(body)
    assert vms.device_names(instance) == [RESOURCE] * 2

    with pytest.raises(ApiError, match="only KubeVirt may create"):
        api.create(vms.launcher_pod(instance))
    launcher = virt.create(vms.launcher_pod(instance))
    assert launcher["spec"]["schedulingGates"] == GATES
    assert launcher["metadata"]["annotations"]["gpu.cozystack.io/launcher-of"] == instance["metadata"]["uid"]
    assert api.wait_for_phase("GPUClaim", "pair", "Attached")["status"]["attachedTo"]["vmi"] == "first"
    assert vms.device_names(api.create(vms.vmi("second", ["pair"]))) == [RESOURCE] * 2

    name = launcher["metadata"]["name"]
    api.wait_for("Pod", name, lambda found: "schedulingGates" not in found["spec"])
    api.request("POST", f"{api.path('Pod', name)}/binding", {"metadata": {"name": name}, "target": {"name": "gpu-1"}})
    with pytest.raises(ApiError, match="VM first cannot migrate"):
        virt.create(vms.migration_target(instance))


def test_malformed_and_oversized_reviews_are_refused_and_harm_nothing(api, binder):
    with connect(api, binder) as pool:
        assert [pool.request("POST", "/pods", body=body).status for body in (b"{", b" " * 7_400_000)] == [400, 413]
    with pytest.raises(ApiError, match="the object is malformed"):
        api.create(vms.vmi("odd", ["spare"], domain={"devices": {"gpus": "two"}}))
    admit_a_pod(api)
    assert [each for each in binder.records() if each["level"] == "error"] == []


@pytest.mark.parametrize(
    ("verb", "group", "resource", "name"),
    [
        *((verb, "", "secrets", name) for verb in ("get", "list", "create", "patch") for name in ("", "other")),
        ("patch", "admissionregistration.k8s.io", "mutatingwebhookconfigurations", "other"),
    ],
)
def test_the_binder_can_touch_no_other_secret_or_webhook(api, verb, group, resource, name):
    attributes = {"verb": verb, "group": group, "resource": resource, "name": name, "namespace": NAMESPACE}
    review = {"spec": {"user": USER, "resourceAttributes": attributes}}
    assert not api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


def test_two_replicas_renew_without_a_gap_and_then_write_nothing(api, control_plane, binder):
    def tls_writes():
        resources = ("secrets", "mutatingwebhookconfigurations")
        return [each for each in control_plane.writes(USER) if each["objectRef"]["resource"] in resources]

    def loaded(replica):
        return [each["message"] for each in replica.records()].count("serving a new certificate")

    def age_the_certificate():
        old = issue(["127.0.0.1"], datetime.now(UTC) - LIFETIME + RENEW_BEFORE - timedelta(days=1))
        data = {"tls.crt": old.certificate, "tls.key": old.key, "ca.crt": old.bundle}
        api.patch("Secret", SECRET, {"data": {key: b64encode(pem).decode() for key, pem in data.items()}}, NAMESPACE)

    settled = len(tls_writes())
    with Binder(control_plane) as second:
        assert len(tls_writes()) == settled
        for count, cause in enumerate((age_the_certificate, lambda: api.delete("Secret", SECRET, NAMESPACE)), 2):

            def both_serve_and_have_switched(count=count):
                switched = loaded(binder) == loaded(second) == count
                for replica in (binder, second):
                    with connect(api, replica) as pool:
                        assert pool.request("POST", "/pods").status == 400
                admit_a_pod(api)
                return switched

            cause()
            wait_for(both_serve_and_have_switched, "both replicas to change certificate")
            assert bundle(api) == b64decode(api.get("Secret", SECRET, NAMESPACE)["data"]["ca.crt"]).decode()
        # For each renewal, one write of the Secret and one of the bundle take effect.
        assert sum(each["responseStatus"]["code"] < 300 for each in tls_writes()[settled:]) == 4


def test_install_leaves_the_bundle_alone_and_a_recreated_configuration_gets_it_back(api, ansible, control_plane):
    before = api.get(CONFIGURATION, "gpuhold")
    assert ansible.playbook("gpuhold.k8s.install").changed == 0
    assert api.get(CONFIGURATION, "gpuhold") == before

    trusted = bundle(api)
    api.delete(CONFIGURATION, "gpuhold")
    with Binder(control_plane, "--webhook-bind-address=0"):
        late = Binder(control_plane)
    try:
        late.start()
        late.wait_until(lambda: "there is no MutatingWebhookConfiguration" in late.log.read_text(), "it complained")
        assert late.probe("/readyz") == 503
        for webhook in before["webhooks"]:
            del webhook["clientConfig"]["caBundle"]
        api.create(before | {"metadata": {"name": "gpuhold"}})
        late.wait_ready()
    finally:
        late.kill()
    eventually(lambda: bundle(api) == trusted)
    admit_a_pod(api)


def test_unless_raw_requests_are_forbidden_missing_settings_stop_no_pod(api, binder):
    binder.kill()
    api.delete("GPUSettings", "cluster")
    # The policies notice the deletion a moment later. The leader's fence, which fails closed, shows when.
    wait_for(lambda: fence_misses_the_settings(api), "the policies to miss the settings")
    assert api.create(pod("raw", {RESOURCE: 1}))["metadata"]["uid"]


def fence_misses_the_settings(api):
    try:
        api.patch("GPUClass", "l40s", {"spec": {"displayName": "L40S"}})
    except ApiError as error:
        return "no params found" in error.message
    return False
