"""Export and import, and a restore in Velero's order, on real control planes."""

import itertools
import json
import subprocess
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest

from gpuhold.api import names
from gpuhold.cli.backups.importing import Import
from lab import objects, vms
from lab.ansible import SCRIPTS, Ansible
from lab.api import ApiError
from lab.backups import VELERO_ORDER, as_velero_creates, billed_spans
from lab.binder import Binder, external_mode
from lab.control_plane import ControlPlane
from lab.fleet import wait_refused
from lab.install import install
from lab.kubelet import Kubelet
from lab.paper_cluster import stamp
from lab.plugin import Plugin
from lab.ports import free_port
from lab.process import isolated_environment
from lab.waiting import eventually, wait_for

NODES = ("n0", "n1", "n2", "n3", "n4")
TENANT = "acme"
ON_DEMAND = "--gpu-raw-resource-names=on-demand"
SWEPT_HOURS = 500
PODS = {"named": "n2", "reserved": "n3", "on-demand": "n0"}
_numbers = itertools.count()


class Site(NamedTuple):
    plane: ControlPlane
    binder: Binder

    @property
    def api(self):
        return self.plane.api

    @property
    def gpu(self):
        return Plugin(self.plane.kubeconfig)

    def enable(self, enabled):
        self.binder.command.append(f"--enable-gpu={str(enabled).lower()}")
        self.binder.restart()


@contextmanager
def new_site(folder, *flags, with_pods=False):
    """A control plane with gpuhold installed, and five nodes of two GPUs."""
    port = free_port()
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(folder / f"site-{next(_numbers)}", scheduler=with_pods))
        ansible = Ansible(plane.folder / "ansible", plane.kubeconfig)
        ansible.variables |= external_mode(port) | {"binder_raw_resource_names": "on-demand"}
        install(plane, ansible)
        for name in NODES:
            plane.api.create(objects.node(name, 2))
            if with_pods:
                stack.enter_context(Kubelet(plane.api, name)).offer(objects.RESOURCE, range(2))
        yield Site(plane, stack.enter_context(Binder(plane, ON_DEMAND, *flags, webhook_port=port)))


def order(api, name, phase, count=2):
    api.create(objects.gpu_claim(name, "l40s", count, namespace=TENANT, wait=True))
    api.wait_for_phase("GPUClaim", name, phase, TENANT)


def reserve(api, name, phase, **spec):
    api.create(objects.gpu_reservation(name, "l40s", namespace=TENANT, wait=True, **spec))
    api.wait_for_phase("GPUReservation", name, phase, TENANT)


def do_business(api):
    """Leaves n0 free, so that holds which were only ordered anew would be on other nodes."""
    api.create(objects.namespace(TENANT, {"plan": "gold"}))
    api.create(objects.gpu_class("l40s", price={"currency": "EUR", "perHour": "2"}))
    budget = objects.gpu_budget("gold", {"total": 100}, {"plan": "gold"})
    budget["spec"] |= {"maxAdvance": "30d", "gpuHours": {"limit": 1000, "period": "Total"}}
    api.create(budget)
    api.wait_for("GPUAccount", "gpuhold", lambda found: found["status"]["budgets"], TENANT)
    swept = {"usage": [{"month": "", "className": "", "type": "", "unitSeconds": SWEPT_HOURS * 3600}]}
    api.patch("GPUAccount", "gpuhold", {"swept": swept}, TENANT)
    for name in ("gone", "z-first", "a-second"):
        order(api, name, "Bound")
    reserve(api, "team", "Active", replicas=3)
    reserve(api, "later", "Scheduled", startAt=stamp(datetime.now(UTC) + timedelta(days=7)), duration="1d")
    api.delete("GPUClaim", "gone", TENANT)
    api.wait_gone("GPUClaim", "gone", TENANT)
    order(api, "too-large", "Pending", 3)
    reserve(api, "too-many", "Pending", replicas=9)


def holdings(api):
    def part(kind, *fields):
        found = (each for each in api.list(kind) if names.TEMPLATE_LABEL not in each["metadata"].get("labels", {}))
        return {each["metadata"]["name"]: [each.get("status", {}).get(key) for key in fields] for each in found}

    return part("GPUClaim", "phase", "nodeName", "heldSince") | part(
        "GPUReservation", "phase", "replicas", "bookedNodes"
    )


def wait_adopted(api):
    def is_own(found):
        return found.get("status", {}).get("writtenFor") == f"{TENANT}/{found['metadata']['uid']}"

    wait_for(lambda: all(map(is_own, api.list("GPUClaim") + api.list("GPUReservation"))), "every status to be adopted")


def assert_restored(api, before):
    """Then ends it all, to see that each hold has one unbroken bill."""
    wait_adopted(api)

    def same():
        assert holdings(api) == before
        return True

    eventually(same)
    api.wait_for(
        "GPUBudget", "gold", lambda found: 1 <= found["status"]["hours"]["unitSeconds"] / 3600 / SWEPT_HOURS < 2
    )
    api.wait_for(
        "Node", "n3", lambda found: found["status"]["allocatable"][f"gpuhold.held.acme.team.{objects.RESOURCE}"]
    )
    api.delete_all("Pod", TENANT)
    wait_for(lambda: not api.list("Pod", TENANT), "the pods to go")
    end = datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=1)
    for kind in ("GPUReservation", "GPUClaim"):
        api.delete_all(kind, TENANT)
    wait_for(lambda: not api.list("GPUClaim"), "the claims to go")
    bill = billed_spans(api.list("GPUUsageRecord"))
    for name, (phase, _, since) in before.items():
        if phase in ("Bound", "Attached"):
            ((start, until),) = bill[f"{TENANT}/{name}"]
            assert (stamp(start), until >= end) == (since, True)


def test_a_round_trip_brings_back_what_was_wiped(lab_folder):
    file = lab_folder / "wiped.jsonl"
    with new_site(lab_folder) as site:
        api = site.api
        do_business(api)
        before = holdings(api)
        assert site.gpu.json(f"export {file}")["objects"]["GPUClaim"] == 6
        site.binder.kill()
        for kind in ("GPUReservation", "GPUClaim", "GPUClass", "GPUBudget", "GPUAccount", "GPUUsageRecord"):
            for each in api.list(kind):
                name, namespace = each["metadata"]["name"], each["metadata"].get("namespace")
                api.delete(kind, name, namespace)
                if each["metadata"].get("finalizers"):
                    api.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
        site.binder.restart()

        cut = lab_folder / "cut.jsonl"
        cut.write_bytes(file.read_bytes()[:-200])
        assert "is cut short" in site.gpu(f"import {cut}").error
        foreseen = site.gpu(f"import {file} --dry-run")
        assert {"GPUClaim 5 1 0 0", "GPUReservation 2 1 0 0", "GPUClaim acme/too-large queued it was waiting"} <= set(
            foreseen.rows
        )
        assert not api.list("GPUClass") + api.list("GPUClaim") + api.list("GPUUsageRecord")

        assert site.gpu(f"import {file}")[:2] == (0, foreseen.out)
        assert {each["result"] for each in site.gpu.json(f"import {file}")["items"]} == {"skipped"}
        assert_restored(api, before)


class Backup(NamedTuple):
    export: str
    objects: list
    holdings: dict


@pytest.fixture(scope="module")
def backup(lab_folder):
    """Of a control plane that is destroyed afterwards."""
    file = lab_folder / "export.jsonl"
    with new_site(lab_folder, with_pods=True) as site:
        api = site.api
        do_business(api)
        api.create(objects.pod("named", namespace=TENANT, **vms.consumer(["a-second"])))
        for name, reservation, node in (("reserved", "team", "n3"), ("on-demand", "none", "n0")):
            fields = {
                "labels": {names.RESERVATION_LABEL: reservation},
                "nodeSelector": {"kubernetes.io/hostname": node},
            }
            api.create(objects.pod(name, {objects.RESOURCE: 1}, namespace=TENANT, **fields))
        assert running(api) == PODS
        api.wait_for("Pod", "on-demand", lambda found: not found["metadata"].get("finalizers"), TENANT)
        # A hold that began in the second of the export has no time to bill, and gets no record from an import.
        later = datetime.now(UTC) + timedelta(seconds=2)
        wait_for(lambda: datetime.now(UTC) > later, "the on-demand pod to have run for a whole second")
        assert site.gpu(f"export {file}").status == 0
        listed = (each | {"kind": kind} for kind in VELERO_ORDER for each in api.list(kind))
        own = [each for each in listed if each["kind"] != "Namespace" or each["metadata"]["name"] == TENANT]
        return Backup(str(file), own, holdings(api))


def running(api):
    return {name: api.wait_for_phase("Pod", name, "Running", TENANT)["spec"]["nodeName"] for name in PODS}


def without_pods(found):
    return {name: ["Bound", *rest] if phase == "Attached" else [phase, *rest] for name, (phase, *rest) in found.items()}


@pytest.mark.slow
def test_an_import_into_a_new_control_plane(lab_folder, backup):
    with new_site(lab_folder) as site:
        result = site.gpu(f"import {backup.export}")
        assert (result.status, "its pod or VM is gone" in result.out) == (0, True)
        assert_restored(site.api, without_pods(backup.holdings))
        with open(backup.export) as file:
            exported_at = json.loads(file.readline())["exportedAt"]
        (ended,) = (each["spec"] for each in site.api.list("GPUUsageRecord") if each["spec"]["type"] == "OnDemand")
        assert (ended["until"], ended["price"]) == (exported_at, "2")


@pytest.mark.slow
def test_an_import_that_is_killed_again_and_again(lab_folder, backup, monkeypatch):
    send = Import._send

    async def send_and_die(self, method, *arguments):
        reply = await send(self, method, *arguments)
        if method != "GET":
            raise KeyboardInterrupt
        return reply

    with new_site(lab_folder) as site:
        command = [SCRIPTS / "kubectl-gpu", "import", backup.export, f"--kubeconfig={site.plane.kubeconfig}"]
        with subprocess.Popen(command, env=isolated_environment(lab_folder)) as process:
            try:
                wait_for(lambda: site.api.find("Namespace", TENANT), "the first write")
            finally:
                process.kill()
        monkeypatch.setattr(Import, "_send", send_and_die)
        runs = next(number for number in range(200) if site.gpu(f"import {backup.export}").status == 0)
        print(f"It was cut off {runs} times.")
        assert not any(
            names.IMPORT_ANNOTATION in each["metadata"].get("annotations", {}) for each in site.api.list("GPUClaim")
        )
        assert_restored(site.api, without_pods(backup.holdings))


@pytest.mark.slow
def test_an_import_displaces_nobody_and_goes_on_after_a_refused_object(lab_folder, backup):
    with new_site(lab_folder) as site:
        api = site.api
        api.create(objects.gpu_class("l40s"))
        api.create(objects.gpu_claim("current", "l40s", 2, wait=True, nodeSelector={"kubernetes.io/hostname": "n1"}))
        current = api.wait_for_phase("GPUClaim", "current", "Bound")["status"]
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["gpuclaims"]}
        policy = {
            "matchConstraints": {"resourceRules": [rule | {"resourceNames": ["too-large"]}]},
            "validations": [{"expression": "false", "message": "not today"}],
        }
        named = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "refuse"}}
        api.create(named | {"kind": "ValidatingAdmissionPolicy", "spec": policy})
        binding = {"policyName": "refuse", "validationActions": ["Deny"]}
        api.create(named | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
        wait_refused(api, objects.gpu_claim("too-large", "l40s", wait=True), "not today")

        result = site.gpu(f"import {backup.export}")
        assert result.status == 1
        assert "GPUClaim acme/z-first queued node n1 has too few free units, so it ranks as Lost" in result.rows
        assert any(row.startswith("GPUClaim acme/too-large failed") and "not today" in row for row in result.rows)
        api.wait_for("GPUClaim", "z-first", lambda found: found["status"]["nodeName"] == "n0", TENANT)
        assert api.get("GPUClaim", "current")["status"] == current


def restore_as_velero(api, backup, with_status):
    for body, status in as_velero_creates(backup.objects):
        kind, name, namespace = body["kind"], body["metadata"]["name"], body["metadata"].get("namespace")
        body.setdefault("apiVersion", "v1")
        created = api.create(body)
        while status and with_status:
            try:
                api.request("PUT", f"{api.path(kind, name, namespace)}/status", created | {"status": status})
                break
            except ApiError as error:
                if error.status != 409:
                    raise
                created = api.get(kind, name, namespace)


@pytest.mark.slow
@pytest.mark.parametrize("with_status", [True, False])
def test_a_restore_in_veleros_order(lab_folder, backup, with_status):
    with new_site(lab_folder, "--enable-gpu=false", with_pods=True) as site:
        api = site.api
        api.wait_for("GPUSettings", "cluster", lambda found: found["spec"]["sharesTerm"])
        if not with_status:
            # Its blocks are ordered anew, and may come to any node.
            backup = backup._replace(objects=json.loads(json.dumps(backup.objects)))
            for each in backup.objects:
                each.get("spec", {}).pop("nodeSelector", None)
        restore_as_velero(api, backup, with_status)
        site.enable(True)
        nodes = running(api)
        if with_status:
            assert nodes == PODS
            assert_restored(api, backup.holdings)
        else:
            api.wait_for_phase("GPUClaim", "z-first", "Bound", TENANT)
            api.wait_for_phase("GPUReservation", "later", "Scheduled", TENANT)
            api.wait_for("GPUReservation", "team", lambda found: found["status"]["heldUnits"] == 3, TENANT)
