"""A cluster that a release installed and filled is upgraded to the checkout, and loses nothing.

The upgrade happens once for each release. A test that changes the cluster afterwards has a namespace to itself.
"""

import csv
import re
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from lab import interfaces, objects, vms
from lab.binder import Binder, external_mode
from lab.fleet import Fleet, throughout, wait_refused
from lab.ports import free_port
from lab.versions import CURRENT, RELEASES, install_release
from lab.waiting import wait_for

# Naming lab_folder here gives each release a new one, and with it a new control plane.
pytestmark = pytest.mark.parametrize(
    ("release", "lab_folder"),
    [pytest.param(commit, commit, id=commit[:7]) for commit in RELEASES],
    indirect=True,
    scope="module",
)

KINDS = ("GPUClaim", "GPUClass", "GPUBudget", "GPUNode", "GPUUsageRecord", "Pod")
# A later version may add fields. These must not appear: they mean a new object, or a change to a hold or a pod.
MUST_NOT_APPEAR = (".metadata.uid", ".deletionTimestamp", ".nodeName", ".heldSince", ".heldUntil", ".attachedTo.uid")
GRACE = 1


@dataclass
class Observed:
    """What was seen while one version led."""

    task_files: set[Path]
    package: Path
    stored: dict[str, object]
    metrics: str
    usage: dict[str, str]


@dataclass
class Upgrade:
    fleets: dict[str, Fleet]
    before: Observed
    after: Observed


@pytest.fixture(scope="module")
def release(request, lab_folder):
    return install_release(request.param, lab_folder / "release")


@pytest.fixture(scope="module")
def control_plane_options(release):
    return {"scheduler": True}


@pytest.fixture(scope="module")
def upgrade(release, control_plane, api):
    with ExitStack() as stack:
        old_tasks, old = install(release, control_plane, stack)
        fleets = fill(api, stack)
        until = now()
        before = observe(release, control_plane, old_tasks, old, until)

        # As in a rollout, the old replica goes once the new one is ready.
        new_tasks, new = install(CURRENT, control_plane, stack)
        assert old.terminate() == 0
        # A claim that is bound now shows that the new replica leads, and has been through what it found.
        Fleet(api, "fresh", {"a": 1}).hold("first", "a")
        yield Upgrade(fleets, before, observe(CURRENT, control_plane, new_tasks, new, until))


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def install(version, plane, stack):
    """Run the version's playbook and start its binder. Returns the files that the tasks came from, and the binder."""
    port = free_port()
    ansible = version.ansible(plane.folder / f"ansible-{port}", plane.kubeconfig)
    run = ansible.playbook("gpuhold.k8s.install", "-vv", variables=external_mode(port))
    task_files = {Path(name).resolve() for name in re.findall(r"^task path: (.+):\d+$", run.output, re.MULTILINE)}
    binder = Binder(plane, f"--lost-capacity-grace={GRACE}s", webhook_port=port, scripts=version.scripts)
    return task_files, stack.enter_context(binder)


def fill(api, kubelets):
    """Claims in every phase, running and gated pods, a budget and usage records. Returns the fleets by name."""
    sizes = {"steady": 4, "template": 1, "queue": 1, "gated": 1, "budget": 4}
    fleets = {name: Fleet(api, name, {"a": units}, kubelets) for name, units in sizes.items()}
    fleets["lost"] = Fleet(api, "lost", {"a": 1})
    steady, template, queue, gated, budget, lost = fleets.values()

    steady.hold("idle", "a")
    steady.hold("used", "a", 2)
    steady.start_pod("user", ["used"])
    steady.hold("ended", "a")
    template.start_pod("worker", [vms.template_claim("template")])
    queue.hold("first", "a")
    queue.order("second")
    gated.hold("shared", "a")
    gated.start_pod("first", ["shared"])
    api.create(objects.gpu_budget("budget", {"budget": 2}, {"kubernetes.io/metadata.name": "budget"}))
    budget.hold("within", "a", 2)
    last_hold = lost.hold("held", "a")

    for fleet in steady, template, gated:
        fleet.wait_running("a")
    gated.start_pod("second", ["shared"])
    gated.start_pod("third", [vms.template_claim("gated")])
    # Times have whole seconds, and the usage records must not be empty.
    wait_for(lambda: now() > last_hold["heldSince"], "the next second")
    api.delete("GPUClaim", "ended", "steady")
    lost.take_down("a")

    api.wait_gone("GPUClaim", "ended", "steady")
    api.wait_for("GPUClaim", "held", lambda claim: claim["status"]["recordedHold"] == 1, "lost")
    api.wait_for("GPUBudget", "budget", lambda found: found["status"]["used"]["budget"] == 2)
    for node in ("a", None):
        lost.wait_condition("LostCapacity", True, node)
    for fleet, claim in (queue, "second"), (lost, "held"), (gated, template_claim_of(gated)):
        fleet.wait_reason(claim, "Capacity")
    for fleet, free in (steady, 1), (template, 0), (queue, 0), (gated, 0), (budget, 2), (lost, 0):
        fleet.wait_free(free)
    return fleets


def template_claim_of(fleet):
    label = "gpu.cozystack.io/template-claim"
    (claim,) = wait_for(lambda: fleet.api.list("GPUClaim", fleet.name, labels=label), "a template's claim")
    return claim["metadata"]["name"]


def observe(version, plane, task_files, binder, until):
    usage = ["usage", f"--kubeconfig={plane.kubeconfig}", "--from=2020-01-01", f"--to={until}", "--output=csv"]
    reports = {
        "default": version.run("kubectl-gpu", *usage),
        "by claim": version.run("kubectl-gpu", *usage, "--by=namespace,class,claim"),
    }
    return Observed(task_files, package_of(binder), stored(plane.api), binder.metrics(), reports)


def package_of(binder):
    """Where the running binder's interpreter, in its environment and folder, finds gpuhold."""
    process = psutil.Process(binder.pid)
    command = [process.cmdline()[0], "-c", "import gpuhold; print(gpuhold.__path__[0], end='')"]
    return Path(subprocess.check_output(command, env=process.environ(), cwd=process.cwd(), text=True)).resolve()


def stored(api):
    """Every stored value by its path, such as "GPUClaim steady/idle.status.phase"."""
    values = {}
    for kind in KINDS:
        for found in api.list(kind):
            metadata = found["metadata"]
            metadata["managedFields"] = None
            # A running pod must not be written to at all.
            if found.get("status", {}).get("phase") != "Running":
                metadata["resourceVersion"] = None
            # A condition's message is for people, and may be reworded.
            conditions = found.get("status", {}).pop("conditions", [])
            found["conditions"] = {each["type"]: each | {"message": None} for each in conditions}
            name = "/".join(filter(None, [metadata.get("namespace"), metadata["name"]]))
            values |= flatten(f"{kind} {name}", found)
    return values


def flatten(path, value):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {inner: leaf for key, item in items for inner, leaf in flatten(f"{path}.{key}", item).items()}


def changes(before, after, prefix):
    """The old and the new value of what changed under the prefix. The fleet `fresh` is made after the upgrade."""
    paths = before.keys() | {path for path in after if path.endswith(MUST_NOT_APPEAR) and " fresh" not in path}
    pairs = {path: (before.get(path), after.get(path)) for path in paths if path.startswith(prefix)}
    assert pairs, f"nothing is stored under {prefix}"
    return {path: (old, new) for path, (old, new) in pairs.items() if old != new}


def test_the_release_ran_before_the_upgrade_and_the_checkout_after_it(release, upgrade):
    for version, seen in (release, upgrade.before), (CURRENT, upgrade.after):
        assert seen.task_files
        assert {file for file in seen.task_files if not file.is_relative_to(version.source.resolve())} == set()
    assert upgrade.before.package.is_relative_to(release.scripts.parent.resolve())
    assert upgrade.after.package.is_relative_to(CURRENT.source)


def test_the_release_left_claims_in_every_phase_and_running_and_gated_pods(upgrade):
    expected = {
        "GPUClaim steady/idle.status.phase": "Bound",
        "GPUClaim steady/used.status.phase": "Attached",
        "GPUClaim lost/held.status.phase": "Lost",
        "GPUClaim queue/second.status.phase": "Pending",
        "Pod steady/user.status.phase": "Running",
        "Pod template/worker.status.phase": "Running",
        "Pod gated/second.spec.schedulingGates.0.name": "gpu.cozystack.io/claims",
        "Pod gated/third.spec.schedulingGates.0.name": "gpu.cozystack.io/claims",
    }
    assert {path: upgrade.before.stored.get(path) for path in expected} == expected


@pytest.mark.parametrize("kind", KINDS)
def test_stored_objects_are_unchanged(upgrade, kind):
    assert changes(upgrade.before.stored, upgrade.after.stored, f"{kind} ") == {}


def test_holds_and_running_pods_stay_unchanged_past_the_grace_period(upgrade, api):
    def unchanged():
        assert changes(upgrade.before.stored, stored(api), ("GPUClaim steady/", "Pod steady/")) == {}
        return True

    throughout(GRACE + 1, unchanged)
    assert [record["claim"] for record in upgrade.fleets["steady"].records()] == ["ended"]


def test_a_queued_claim_is_bound_when_a_hold_ends_and_that_hold_is_recorded_from_its_start(upgrade, api):
    queue = upgrade.fleets["queue"]
    api.delete("GPUClaim", "first", "queue")
    queue.wait("second", "Bound", "a")
    api.wait_gone("GPUClaim", "first", "queue")
    held_since = upgrade.before.stored["GPUClaim queue/first.status.heldSince"]
    assert [(record["claim"], record["from"]) for record in queue.records()] == [("first", held_since)]


def test_gated_pods_start_when_their_claim_is_free_or_room_appears(upgrade, api):
    gated = upgrade.fleets["gated"]
    gated.kubelets["a"].finish("first", "gated")
    gated.add_node("b", 1)
    for name, node in ("second", "gated-a"), ("third", "gated-b"):
        spec = api.wait_for_phase("Pod", name, "Running", "gated")["spec"]
        assert (spec["nodeName"], spec["containers"][0]["resources"]["limits"][gated.resource]) == (node, "1")
    assert gated.status("shared")["heldSince"] == upgrade.before.stored["GPUClaim gated/shared.status.heldSince"]


def test_a_lost_claim_starts_its_second_hold_when_room_appears(upgrade):
    lost = upgrade.fleets["lost"]
    lost.add_node("b", 1)
    assert lost.wait("held", "Bound", "b")["holdNumber"] == 2
    assert len(lost.records()) == 1


def test_a_template_claim_ends_with_its_pod(upgrade, api):
    template = upgrade.fleets["template"]
    claim = template_claim_of(template)
    template.kubelets["a"].finish("worker", "template")
    api.wait_gone("GPUClaim", claim, "template")
    held_since = upgrade.before.stored[f"GPUClaim template/{claim}.status.heldSince"]
    assert [(record["claim"], record["from"]) for record in template.records()] == [(claim, held_since)]


def test_the_budget_still_counts_what_was_held(upgrade, api):
    assert "Budget" in wait_refused(api, objects.gpu_claim("beyond", "budget", namespace="budget"), "Budget")


def test_every_metric_is_kept(upgrade):
    released = interfaces.metrics(upgrade.before.metrics)
    assert "gpuhold_namespace_held_units has the label namespace" in released
    assert released - interfaces.metrics(upgrade.after.metrics) == set()


@pytest.mark.parametrize("report", ["default", "by claim"])
def test_the_usage_csv_keeps_its_columns_and_its_figures(upgrade, report):
    before, after = upgrade.before.usage[report], upgrade.after.usage[report]
    assert interfaces.csv_columns(before) - interfaces.csv_columns(after) == set()
    old_rows, new_rows = (list(csv.DictReader(text.splitlines())) for text in (before, after))
    assert {row["namespace"] for row in old_rows} == upgrade.fleets.keys()
    assert [{column: row[column] for column in old_rows[0]} for row in new_rows] == old_rows
