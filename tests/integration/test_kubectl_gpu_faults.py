"""Set-up mistakes and troubles on one real host. Each printed fix is followed, and must leave the cluster sound."""

from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from lab import vms
from lab.agent import Agent
from lab.binder import Binder
from lab.hosts import L40S, l40s_host
from lab.objects import condition, gpu_budget, gpu_claim, gpu_class, namespace, node, pod
from lab.plugin import Plugin
from lab.waiting import eventually

ALERTS = Path(__file__).parents[2] / "roles/binder/templates/alerts.yaml.j2"
POLICY, BINDING = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
WEBHOOKS, POD_UPDATES = "MutatingWebhookConfiguration", "pod-updates.gpu.cozystack.io"
AGENT_LABELS = {"app.kubernetes.io/name": "gpu-node-agent", "app.kubernetes.io/part-of": "gpuhold"}


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True}


@pytest.fixture(scope="module")
def binder_flags():
    return ["--lost-capacity-grace=1s"]


@pytest.fixture(scope="module")
def admin(control_plane):
    return Plugin(control_plane.kubeconfig)


@pytest.fixture(scope="module")
def agent(api, control_plane, virt, binder, lab_folder):
    """On gpu-1, with eight cards, and with the rights that onboard gives the agents under systemd."""
    rights = "create clusterrole writer --verb=get,create,patch --resource=gpunodes,gpunodes/status"
    for command in (rights, "create clusterrolebinding writer --clusterrole=writer --group=system:nodes"):
        assert control_plane.kubectl(*command.split()).returncode == 0
    labels = vms.SCHEDULABLE | {"gpu.cozystack.io/agent": "systemd"}
    with l40s_host("gpu-1", lab_folder, api, cards=8, labels=labels) as host, Agent(control_plane, host) as running:
        running.host = host
        running.wait_ready()
        api.create(gpu_class("l40s", L40S))
        api.wait_for("GPUClass", "l40s", lambda found: found["status"]["free"] == 8)
        yield running


def problems(admin):
    """By check."""
    findings = admin.json("doctor --agent-interval 2s")["findings"]
    return {each["check"]: each for each in findings if each["level"] != "ok"}


def becomes_sound(admin):
    def is_sound():
        assert problems(admin) == {}
        return True

    eventually(is_sound)


def maker(api_version, kind, name, template, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}} | {
        "spec": {"template": template} | spec
    }


def test_doctor_finds_lost_guards_budgets_and_idle_workloads_and_its_fixes_work(api, admin, ansible, installed, agent):
    becomes_sound(admin)
    policies, bindings = ({each["metadata"]["name"] for each in api.list(kind)} for kind in (POLICY, BINDING))
    api.delete_all(POLICY)
    api.patch(BINDING, "gpuhold-claims", {"spec": {"validationActions": ["Warn"]}})
    for name in bindings - {"gpuhold-claims"}:
        api.delete(BINDING, name)
    others = [each for each in api.get(WEBHOOKS, "gpuhold")["webhooks"] if each["name"] != POD_UPDATES]
    api.patch(WEBHOOKS, "gpuhold", {"webhooks": others})
    api.create(gpu_budget("nobody", {"total": 8}, {"plan": "gold"}))
    api.create(gpu_budget("typo", {"l40": 8}))
    labels = {"app": "raw"}
    raw = {"metadata": {"labels": labels}, "spec": pod("", {L40S: 1})["spec"]}
    once = {"spec": raw["spec"] | {"restartPolicy": "Never"}}
    for kind in ("Deployment", "StatefulSet"):
        api.create(maker("apps/v1", kind, "raw", raw, replicas=0, selector={"matchLabels": labels}))
    api.create(maker("batch/v1", "Job", "raw", once, suspend=True))
    nightly = {"schedule": "@daily", "jobTemplate": {"spec": {"template": once}}}
    api.create(maker("batch/v1", "CronJob", "raw", None) | {"spec": nightly})
    stopped = vms.vm("raw", run_strategy="Halted", domain={"devices": {"gpus": [{"name": "a", "deviceName": L40S}]}})
    stopped["spec"]["template"]["metadata"] = {"annotations": None}
    api.create(stopped)

    findings = admin.json("doctor --agent-interval 2s")["findings"]
    found = [(each["check"], set(each["objects"])) for each in findings if each["level"] != "ok"]
    assert found == [
        ("webhooks", {POD_UPDATES}),
        ("policies", {f"policy/{name}" for name in policies} | {f"binding/{name}" for name in bindings}),
        ("budgets", {"nobody"}),
        ("budgets", {"typo"}),
        ("raw-use", {f"default/{kind}/raw" for kind in ("deployment", "statefulset", "job", "cronjob", "vm")}),
    ]

    fixes = {each["check"]: each["fix"] for each in findings}
    delete, install = (command.split()[1:] for command in fixes["policies"].split("'")[1::2])
    assert installed.kubectl(*delete).returncode == 0
    ansible.playbook(*install)
    api.create(namespace("gold", {"plan": "gold"}))
    api.patch("GPUBudget", "typo", {"spec": {"limits": {"l40": None, "l40s": 8}}})
    annotation = fixes["raw-use"][fixes["raw-use"].index("[") :].replace("CLASS", "l40s")
    marks = vms.consumer(["unread"]) | {"annotations": {"gpu.cozystack.io/claims": annotation}}
    cured = {"metadata": marks, "spec": pod("")["spec"]}
    for kind in ("Deployment", "StatefulSet"):
        api.patch(kind, "raw", {"spec": {"template": cured}}, "default")
    api.patch("CronJob", "raw", {"spec": {"jobTemplate": {"spec": {"template": cured}}}}, "default")
    api.delete("Job", "raw", "default", propagationPolicy="Background")
    api.delete("VirtualMachine", "raw", "default")
    becomes_sound(admin)
    api.create(pod("cured", **marks))
    api.wait_for_phase("Pod", "cured", "Running", "default")
    api.delete("Pod", "cured", "default", gracePeriodSeconds=0)
    api.wait_for("GPUClass", "l40s", lambda found: found["status"]["free"] == 8)


def test_doctor_finds_an_agent_whose_syncs_fail(api, admin, agent):
    grant = api.get("ClusterRoleBinding", "writer")
    api.delete("ClusterRoleBinding", "writer")
    assert "may not write its GPUNode" in eventually(lambda: problems(admin).get("agents"))["message"]
    api.create(grant | {"metadata": {"name": "writer"}})

    api.create(pod("agent", labels=AGENT_LABELS, nodeName="gpu-1"))
    api.wait_for_phase("Pod", "agent", "Running", "default")
    api.patch_status("Pod", "agent", {"conditions": [{"type": "Ready", "status": "False"}]}, "default")
    findings = admin.json("doctor --agent-interval 2s")["findings"]
    assert "cure what the agent's log names: kubectl logs -n default agent" in [each["fix"] for each in findings]
    api.delete("Pod", "agent", "default", gracePeriodSeconds=0)

    agent.kill()
    card = agent.host.kubelet.offered(L40S)[0]
    agent.host.mark_unhealthy(card)
    stale = problems(admin)["agents"]
    assert (f"counts 8 of {L40S}, and the Node 7" in stale["message"], "journalctl" in stale["fix"]) == (True, True)
    agent.start()
    agent.host.kubelet.set_health(card, True)
    becomes_sound(admin)


def test_one_card_of_eight_lost(api, admin, agent, binder):
    def missing():
        samples = (each for family in text_string_to_metric_families(binder.metrics()) for each in family.samples)
        return {each.labels["class"]: each.value for each in samples if each.name == "gpuhold_missing_units"}

    def health():
        return [row.split()[5] for row in admin("nodes gpu-1").rows if row.startswith("0000:")]

    assert (missing(), "max by (class) (gpuhold_missing_units) > 0" in ALERTS.read_text()) == ({"l40s": 0}, True)
    card = agent.host.kubelet.offered(L40S)[0]
    agent.host.mark_unhealthy(card)
    eventually(lambda: missing() == {"l40s": 1} and health() == ["unhealthy"] + ["healthy"] * 7)
    agent.host.kubelet.set_health(card, True)
    eventually(lambda: missing() == {"l40s": 0})

    api.create(gpu_claim("all", "l40s", 8, wait=True))
    api.create(pod("user", **vms.consumer(["all"])))
    api.wait_for_phase("Pod", "user", "Running", "default")
    agent.host.remove_card()
    api.wait_for("GPUNode", "gpu-1", lambda found: condition(found, "LostCapacity").get("status") == "True")
    rows = admin("nodes gpu-1").rows
    assert (rows[1].split()[3], "47 - - - 0 gone -" in rows) == ("#######x", True), rows
    eventually(lambda: "Fault: a GPU in use on node gpu-1 has failed" in " ".join(admin("explain all").rows))
    api.delete("Pod", "user", "default", gracePeriodSeconds=0)
    assert admin("release all --timeout 60s").status == 0

    assert "'kubectl delete gpunode gpu-1'" in problems(admin)["capacity"]["fix"]
    api.delete("GPUNode", "gpu-1")
    eventually(lambda: admin("doctor --agent-interval 2s").status == 0)
    assert "take the card out and restart its device plugin" in problems(admin)["capacity"]["fix"]
    agent.host.kubelet.offer(L40S, agent.host.kubelet.offered(L40S)[:-1])
    becomes_sound(admin)
    assert missing() == {"l40s": 0}


def test_explain_of_pods_and_vms_and_of_a_claim_that_they_wait_for(api, admin, agent, control_plane):
    control_plane.kubectl("create", "role", "pods", "--verb=list", "--resource=pods,gpuclaims")
    control_plane.kubectl("create", "rolebinding", "pods", "--role=pods", "--user=tenant")
    tenant = Plugin(control_plane.kubeconfig_for("tenant"))
    api.create(gpu_claim("one", "l40s"))
    for name in ("first", "second"):
        api.create(pod(name, **vms.consumer(["one"])))
        api.wait_for_phase("Pod", "first", "Running", "default")
    api.create(pod("plain"))
    api.create(vms.vm("parked", ["one"], run_strategy="Halted"))

    for user in (admin, tenant):
        assert "State: has its GPUs on node gpu-1" in user("explain pod/first").rows
        assert "names no claim" in user("explain pod/plain").out
        assert user.json("explain default/pod/second")["waiting"]["reason"] == "ClaimInUse"
        found = user.json("explain one")
        assert [(each["name"], each["reason"]) for each in found["waiters"]] == [("pod/second", "ClaimInUse")]
        assert found["fixes"] == ["stop pod/first; of those that wait, the oldest starts next"]
    assert admin("explain vm/parked").rows[:2] == ["VM: default/parked", "State: is stopped"]
    assert "There is no pod third in namespace default" in admin("explain pod/third").error
    assert "name one of its pods" in admin("explain deployment/web").error
    assert "You may not list virtualmachines" in tenant("explain vm/parked").error

    api.delete("Pod", "first", "default", gracePeriodSeconds=0)
    api.wait_for_phase("Pod", "second", "Running", "default")
    api.delete("Pod", "second", "default", gracePeriodSeconds=0)


def test_drain_preview_knows_of_live_migration_and_of_a_binder_that_moves_nothing(
    api, admin, agent, binder, control_plane, webhook_port
):
    api.create(vms.vmi("own", [vms.template_claim("l40s")], evictionStrategy="LiveMigrate"))
    api.create(vms.vmi("raw", gpus=[L40S]))
    api.create(vms.vmi("stops", gpus=[L40S], evictionStrategy="None"))
    api.create(gpu_claim("idle", "l40s"))
    for name in ("own", "raw", "stops"):
        api.wait_for_phase("VirtualMachineInstance", name, "Running", "default")
    api.create(node("gpu-2", {L40S: 8}))

    def evictions():
        return {each["name"]: each["eviction"] for each in admin.json("drain-preview gpu-1")["consumers"]}

    def idle_claim():
        return next(row for row in admin("drain-preview gpu-1").rows if row.startswith("default/idle"))

    assert evictions() == {"vm/own": "blocks", "vm/raw": "evicted", "vm/stops": "evicted"}
    for_all = {"spec": {"configuration": {"evictionStrategy": "LiveMigrate"}}}
    api.patch("KubeVirt", "kubevirt", for_all, vms.KUBEVIRT_NAMESPACE)
    assert evictions() == {"vm/own": "blocks", "vm/raw": "blocks", "vm/stops": "evicted"}
    text = admin("drain-preview gpu-1").out
    assert ("default/vm/raw blocks the drain" in text, "stays, in use by vm/own" in text) == (True, True), text
    assert idle_claim().endswith("moves to gpu-2")

    binder.terminate()
    assert idle_claim().endswith("the binder is not running")
    with Binder(control_plane, "--enable-gpu=false", webhook_port=webhook_port):
        eventually(lambda: idle_claim().endswith("waits there (Cordoned): the binder is disabled"))
        assert "the binder is disabled" in problems(admin)["leader"]["message"]
    binder.restart()
    eventually(lambda: idle_claim().endswith("moves to gpu-2"))
