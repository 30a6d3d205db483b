"""The chaos watcher catches each bug that is planted in a real binder. The tests share one cluster and its churn."""

import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from chaos import at_rest
from chaos.aftermath import settles
from chaos.churn import RESOURCES, Churn
from chaos.history import SURELY_LATER
from chaos.kubelets import kubelets
from chaos.plants import PLANTS
from chaos.run import BINDER_FLAGS, churning
from chaos.upgrade import ON_DEMAND_FLAG, ON_DEMAND_VARIABLES
from chaos.watcher import APISERVER_FLAGS, Watcher
from lab import objects
from lab.ansible import CHECKOUT
from lab.api import ApiError
from lab.install import install
from lab.paper_cluster import stamp
from lab.waiting import wait_for

pytestmark = pytest.mark.slow

# The churn is random, and some bugs need a rare moment.
PATIENCE = 300
REST_SECONDS = 10


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "apiserver_flags": APISERVER_FLAGS}


@pytest.fixture(scope="module")
def installed(control_plane, ansible):
    ansible.variables |= ON_DEMAND_VARIABLES
    install(control_plane, ansible)
    return control_plane


@pytest.fixture(scope="module")
def binder_flags():
    return [*BINDER_FLAGS, ON_DEMAND_FLAG]


@pytest.fixture(scope="module")
def watcher(control_plane):
    with Watcher(control_plane) as running, kubelets(control_plane.api, running):
        yield running


@pytest.fixture(scope="module")
def churn(watcher, binder, api):
    made = Churn(api, watcher, Random(1), step_seconds=0.05)
    made.set_up()
    made.use_everything()
    return made


@contextmanager
def planted(binder, name):
    def restart_as(command):
        binder.terminate()
        binder.command = command
        binder.restart()

    sound = binder.command
    binder.env["PYTHONPATH"] = str(CHECKOUT / "tests")
    restart_as([sys.executable, "-m", "chaos.plants", name, *sound[1:]])
    try:
        yield
    finally:
        restart_as(sound)


def said(watcher, words):
    return any(words in each for each in watcher.violations)


def book_all(api, watcher, name):
    budget = objects.gpu_budget(name, {"total": 9}, {"kubernetes.io/metadata.name": name})
    api.create(budget | {"spec": budget["spec"] | {"maxAdvance": "1d"}})
    times = {"startAt": stamp(watcher.now + timedelta(hours=9)), "duration": "1h"}
    api.wait_for("GPUAccount", "gpuhold", lambda found: found["status"]["budgets"], name)
    api.create(objects.gpu_reservation("all", name, 4, namespace=name, wait=True, **times))
    api.wait_for_phase("GPUReservation", "all", "Scheduled", name)


def earmark_all(api, watcher, name):
    api.create(objects.gpu_claim("in-the-way", name, namespace=name, wait=True))
    api.wait_for_phase("GPUClaim", "in-the-way", "Bound", name)
    api.create(objects.gpu_claim("all", name, 4, namespace=name, wait=True))
    api.wait_for("GPUClaim", "all", lambda found: found["status"]["earmarks"], name)
    known = watcher.now + 2 * SURELY_LATER
    wait_for(lambda: datetime.now(UTC) > known, "the earmark to be older than any decision")


# The churn keeps units for too short a time to show these bugs soon, so each gets a scene of its own.
SCENES = {"sell_booked_units": book_all, "sell_earmarked_units": earmark_all}


@pytest.mark.parametrize("name", SCENES)
def test_a_bug_that_sells_kept_units_is_caught(watcher, churn, binder, api, name):
    own, (words,) = name.replace("_", "-"), PLANTS[name].complaints
    with planted(binder, name):
        api.create(objects.namespace(own))
        api.create(objects.node(own, {f"x.io/{own}": 4}))
        api.create(objects.gpu_class(own, f"x.io/{own}", earmarkAfter="1s"))
        SCENES[name](api, watcher, own)
        assert not said(watcher, words)
        api.create(objects.gpu_claim("thief", own, namespace=own, wait=True))
        wait_for(lambda: said(watcher, words), words)
    for kind in ("GPUClaim", "GPUReservation"):
        for each in api.list(kind, own):
            api.delete(kind, each["metadata"]["name"], own)


@pytest.mark.parametrize("name", [name for name, plant in PLANTS.items() if not (plant.check or name in SCENES)])
def test_a_bug_is_caught_under_churn(watcher, churn, binder, name):
    complaints = PLANTS[name].complaints
    assert not any(said(watcher, each) for each in complaints), "the complaint came before the bug"
    with planted(binder, name), churning(churn):
        wait_for(lambda: all(said(watcher, each) for each in complaints), f"{complaints}", PATIENCE)


@pytest.mark.parametrize("name", [name for name, plant in PLANTS.items() if plant.check])
def test_a_bug_is_caught_at_rest_and_a_sound_binder_mends_its_damage(watcher, churn, binder, name):
    _, (words,), check = PLANTS[name]

    def complaint(seconds):
        try:
            settles(watcher, check, timeout=seconds)
        except AssertionError as error:
            return str(error)
        return None

    def lasting_complaint():
        with churning(churn):
            wait_for(lambda: complaint(1), "a moment at which the check fails", PATIENCE)
        if check in at_rest.WITH_ROOM:
            churn.make_room()
        return complaint(REST_SECONDS)

    with planted(binder, name):
        assert words in wait_for(lasting_complaint, "a lasting complaint", PATIENCE)
    settles(watcher, check)


def test_a_raw_pod_is_caught_if_no_policy_stands_in_for_the_webhook(watcher, churn, binder, api):
    def is_admitted():
        try:
            return api.create(objects.pod("raw", {RESOURCES["move"]: 1}, namespace="a"))
        except ApiError:
            return False

    binder.terminate()
    assert not is_admitted()
    assert not said(watcher, "is admitted raw")
    api.delete("ValidatingAdmissionPolicyBinding", "gpuhold-raw-requests")
    wait_for(is_admitted)
    wait_for(lambda: said(watcher, "is admitted raw"))
