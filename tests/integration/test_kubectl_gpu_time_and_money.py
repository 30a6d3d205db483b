"""kubectl gpu's ends, bookings, budgets, spot and line, as an administrator, an editor and a viewer."""

from datetime import UTC, datetime, timedelta

import pytest

from lab import objects
from lab.fleet import Fleet
from lab.install import install
from lab.plugin import Plugin
from lab.waiting import eventually

PRICE = {"currency": "EUR", "perHour": "3600", "spotPerHour": "0.50"}
AS_SPOT = {"priorityClassName": "gpuhold-spot"}


@pytest.fixture(scope="module")
def control_plane_options():
    # The controller manager fills the stock roles view and edit.
    return {"scheduler": True, "controller_manager": True}


@pytest.fixture(scope="module")
def installed(control_plane, ansible):
    ansible.variables["binder_raw_resource_names"] = "on-demand"
    install(control_plane, ansible)
    return control_plane


@pytest.fixture(scope="module")
def binder_flags():
    return ["--gpu-raw-resource-names=on-demand"]


@pytest.fixture(scope="module")
def admin(control_plane, binder):
    return Plugin(control_plane.kubeconfig)


def user_of(control_plane, namespace, role):
    name = f"{namespace}-{role}"
    subjects = [{"kind": "User", "name": name}]
    metadata, bound = {"name": role, "namespace": namespace}, {"kind": "ClusterRole", "name": role}
    binding = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": metadata}
    control_plane.api.create(binding | {"roleRef": bound, "subjects": subjects})
    user = Plugin(control_plane.kubeconfig_for(name))
    eventually(lambda: user(f"claims -n {namespace}").status == 0)
    return user


def add_budget(api, name, namespaces, **terms):
    selector = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}]}
    api.create(objects.gpu_budget(name, {}) | {"spec": {"namespaceSelector": selector} | terms})
    for each in namespaces:
        api.wait_for("GPUAccount", "gpuhold", lambda found: found["status"]["budgets"], each)


def day(days_ahead):
    return f"{datetime.now(UTC) + timedelta(days=days_ahead):%Y-%m-%d}"


def test_a_lease_beside_a_rivals_booking_and_what_its_viewer_sees(api, admin, control_plane):
    fleet = Fleet(api, "acme", {"a": 2}, price=PRICE)
    api.create(objects.namespace("rival"))
    add_budget(api, "both", ["acme", "rival"], limits={"total": 8}, gpuHours={"limit": 500}, maxAdvance="30d")
    editor, viewer = (user_of(control_plane, "acme", role) for role in ("edit", "view"))
    start = day(7)

    assert "is in the past" in editor("reserve acme/x --class acme --from 2020-01-01 --for 1d").error
    assert "at most 30d after the order" in editor(f"reserve acme/x --class acme --from {day(40)} --for 1d").error
    booked = admin(f"reserve rival/secret --class acme --replicas 2 --from {start} --for 1w --timeout 60s")
    assert f"{start}T00:00:00Z" in booked.out
    assert f"Starts: {start}T00:00:00Z" in admin("explain rival/secret").rows
    refused = editor(f"reserve acme/x --class acme --from {start} --for 1d").error
    assert refused.endswith(f"the earliest start that fits is {day(14)}T00:05:00Z; with --wait it is queued instead.")

    lease = editor.json("claim acme/lease --class acme --for 1,5H --timeout 60s")
    extended = editor.json("extend acme/lease --for 1d")
    ends = [datetime.fromisoformat(each["expiresAt"]) for each in (lease, extended)]
    assert ends[1] - ends[0] == timedelta(days=1)
    crossing = editor("extend acme/lease --for 2w").error
    assert "booked for others" in crossing
    assert "you may not manage GPUClaims" in viewer("extend acme/lease --for 1h").error

    steps = admin.json("calendar --class acme")["items"][0]["steps"]
    units = [(each["held"], each["booked"], each["free"]) for each in steps]
    assert units == [(1, 0, 1), (0, 0, 2), (0, 2, 0), (0, 0, 2)]
    assert "both Shared total 3 8 Open" in " ".join(admin("budget -A").rows)
    eventually(lambda: "both Shared total 1 8 Open" in viewer("budget -n acme").rows)
    assert f"Ends: at {extended['expiresAt']}" in viewer("explain acme/lease").rows
    told = [refused, crossing]
    for command in ("budget", "calendar", "claims", "explain lease", "usage --cost", "usage --statement"):
        for result in (viewer(f"{command} -n acme"), viewer(f"{command} -n acme -o json")):
            assert result.status == 0, result
            told += result[1:]
    assert not [each for each in told if "rival" in each or "secret" in each]

    fleet.order("more", 2, duration="1h")
    api.patch("GPUBudget", "both", {"spec": {"suspended": True}})
    lifted = ["have an administrator set suspended to false in GPUBudget both"]
    eventually(lambda: viewer.json("explain acme/more")["fixes"] == lifted)

    assert editor("extend acme/lease --until +3s --shorten").status == 0
    fleet.wait("lease", "Expired")
    assert "has expired, which is final" in editor("extend acme/lease --for 1h").error
    (record,) = eventually(fleet.records)
    held = datetime.fromisoformat(record["until"]) - datetime.fromisoformat(record["from"])
    window = f"--month {record['from'][:7]} --cost -n acme"
    for user in (admin, viewer):
        eventually(lambda user=user: user.json(f"usage {window}")["costs"] == {"EUR": f"{held.seconds}.00"})


def test_spot_pods_are_explained_and_counted_and_need_their_priority_class(api, admin, control_plane, kubelets):
    fleet = Fleet(api, "cheap", {"a": 1}, kubelets, price=PRICE, spot=True)
    viewer = user_of(control_plane, "cheap", "view")
    fleet.hold("idle", "a")
    eventually(lambda: api.create(objects.pod("first", {fleet.resource: 1}, namespace="cheap", **AS_SPOT)))
    api.wait_for_phase("Pod", "first", "Running", "cheap")
    api.create(objects.pod("second", {fleet.resource: 1}, namespace="cheap", **AS_SPOT))

    eventually(lambda: "anyone else may take its GPUs" in viewer("explain cheap/pod/first").out)
    for user in (viewer, admin):
        eventually(lambda user=user: "Waits: NoIdleGPUs" in " ".join(user("explain cheap/pod/second").rows))
    assert "deallocate" not in viewer("explain cheap/pod/second").out
    assert admin("nodes cheap-a").rows[1] == "cheap-a Ready cheap = 0 1 0 0 0 1"
    assert [each["outcome"] for each in admin.json("drain-preview cheap-a")["claims"] if each["usedBy"]] == ["ends"]

    api.delete("PriorityClass", "gpuhold-spot")
    problems = [each for each in admin.json("doctor")["findings"] if each["level"] != "ok"]
    assert [(each["check"], each["level"]) for each in problems] == [("spot", "fault")]


def test_an_administrator_sees_the_line_and_a_viewer_only_its_own_place(api, admin, control_plane):
    fleet = Fleet(api, "line", {"a": 4}, earmarkAfter="1s")
    api.create(objects.namespace("giant"))
    viewer = user_of(control_plane, "line", "view")
    fleet.hold("first", "a", 3)
    api.create(objects.gpu_reservation("hidden", "line", 4, namespace="giant", wait=True))
    fleet.wait_free(0)
    fleet.order("small")
    eventually(lambda: "Line: place 2 of 2, behind 1 order for 4 units (1 by age)" in viewer("explain line/small").rows)
    told = viewer("explain line/small").out + viewer("explain line/small -o yaml").out
    assert [word for word in ("giant", "hidden") if word in told] == []
    assert "Only administrators" in viewer("queue").error
    assert [row.split()[2] for row in admin("queue --class line").rows[1:]] == [
        "giant/reservation/hidden",
        "line/small",
    ]
    rows = admin("nodes line-a").rows
    assert rows[1] == "line-a Ready line ===. 0 3 0 1 0 1 3"
    assert "giant/reservation/hidden Collecting 4 1" in rows
