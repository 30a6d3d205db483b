"""Bills, statuses and certificates follow the API server's clock, whatever the binder's machine says."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import lab
from lab.binder import Binder
from lab.fleet import Fleet
from lab.objects import gpu_claim
from lab.waiting import wait_for

HOUR = 3600
# Stored times have whole seconds, and so has the header that the binder's clock is set by.
PRECISION = timedelta(seconds=2)


@pytest.fixture(scope="module")
def set_errors(lab_folder):
    def replace(wall, monotonic=0):
        (lab_folder / "new-errors").write_text(f"{wall} {monotonic}")
        (lab_folder / "new-errors").replace(lab_folder / "errors")

    return replace


@pytest.fixture(scope="module")
def binder(installed, webhook_port, lab_folder, set_errors):
    set_errors(3 * HOUR)
    replica = Binder(installed, webhook_port=webhook_port)
    shim = Path(lab.__file__).with_name("wrong_clocks")
    replica.env |= {"PYTHONPATH": str(shim), "CLOCK_ERRORS": str(lab_folder / "errors")}
    with replica:
        yield replica


def check_a_hold(api, name, meanwhile=lambda: None):
    fleet, before = Fleet(api, name, {"a": 2}), datetime.now(UTC)
    # Only the webhook adds this so early, so the API server has accepted the certificate.
    assert api.create(gpu_claim("held", name, 2, namespace=name))["metadata"].get("finalizers")
    fleet.wait_free(0)
    meanwhile()
    api.delete("GPUClaim", "held", name)
    fleet.wait_free(2)
    (record,) = wait_for(fleet.records, "the usage record")
    start, end = (datetime.fromisoformat(record[key]) for key in ("from", "until"))
    assert before - PRECISION <= start <= end <= datetime.now(UTC) + PRECISION


def test_a_machine_whose_clock_is_ahead_and_then_steps_back(api, binder, set_errors):
    check_a_hold(api, "wall", lambda: set_errors(-HOUR))


def test_an_api_server_whose_clock_steps_back(api, binder, set_errors):
    # To the binder, that is the same as its own monotonic clock leaping ahead.
    set_errors(0, HOUR)

    def leads_again():
        messages = [each["message"] for each in binder.records()]
        return messages.count("started") == 2 and "leading" in messages[messages.index("started", 1) :]

    binder.wait_until(leads_again, "it started again")
    binder.wait_ready()
    check_a_hold(api, "server")
