from email.utils import formatdate
from itertools import cycle, islice, pairwise

import pytest

from gpuhold.kube.clock import Clock

START, HOUR = 1_900_000_000.25, 3600


class Machine:
    """A Clock on a machine whose time moves only when the test says so. Errors are seconds ahead of true time."""

    def __init__(self, wall_error=0):
        self.elapsed, self.wall_error, self.readings = 0.0, wall_error, []
        self.clock = Clock(lambda: self.elapsed, lambda: START + self.elapsed + self.wall_error)

    def ask(self, server_error=0, there=0.01, back=0.01):
        sent = self.elapsed
        date = formatdate(START + sent + there + server_error, usegmt=True)
        self.elapsed += there + back
        self.clock.observe(date, sent)
        self.readings.append(self.clock.now())

    def run(self, replies, server_errors=(0,)):
        for error in islice(cycle(server_errors), replies):
            self.elapsed += 1.07
            self.ask(error)

    @property
    def error(self):
        return self.clock.now().timestamp() - START - self.elapsed

    @property
    def kept_moving(self):
        return all(earlier < later for earlier, later in pairwise(self.readings))


@pytest.mark.parametrize("wall_error", [HOUR, -HOUR, 3, -START])
def test_one_reply_sets_it_to_the_second_and_more_find_the_fraction(wall_error):
    machine = Machine(wall_error)
    machine.ask()
    assert -1 < machine.error <= 0
    machine.run(30)
    assert -0.1 < machine.error <= 0


def test_a_machine_with_the_right_time_keeps_its_fraction_and_is_not_asked_again():
    machine = Machine()
    machine.ask()
    machine.wall_error = -HOUR
    assert machine.error == pytest.approx(0, abs=1e-3)
    machine.run(30)
    assert machine.error == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(("there", "back"), [(25, 0), (0, 25)])
def test_slow_replies_do_not_move_it(there, back):
    machine = Machine()
    for _ in range(10):
        machine.ask(0, there, back)
    assert machine.error == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    ("errors", "followed"), [((0, 1.5, -1.5), 1.5), ((0, 0, HOUR), 0), ((0, -HOUR, -HOUR), 0), ((0, 8, -8), 0)]
)
def test_among_api_servers_that_differ_it_stays_with_one(errors, followed):
    machine = Machine()
    machine.run(200, errors)
    assert machine.error == pytest.approx(followed, abs=0.1)
    assert (machine.kept_moving, machine.clock.far_ahead.is_set()) == (True, False)


@pytest.mark.parametrize("step", [HOUR, 10, -10])
def test_it_follows_a_step_that_lasts_and_never_stands_still(step):
    machine = Machine()
    machine.run(3)
    machine.run(40, [step])
    assert machine.error == pytest.approx(step, abs=0.1)
    assert (machine.kept_moving, machine.clock.far_ahead.is_set()) == (True, False)


def test_after_a_long_step_back_it_asks_to_be_replaced_and_still_goes_forward():
    machine = Machine()
    machine.run(3)
    machine.run(10, [-HOUR])
    assert (machine.kept_moving, machine.clock.far_ahead.is_set()) == (True, True)


def test_one_wild_reply_during_a_step_is_not_followed():
    machine = Machine()
    machine.run(3)
    machine.run(6, [60] * 5 + [1000 * HOUR])
    assert machine.error == pytest.approx(60, abs=1)


@pytest.mark.parametrize("date", ["", "soon", "Sat, 32 Dec 2026 09:00:00 GMT"])
def test_a_reply_without_a_readable_date_changes_nothing(date):
    machine = Machine(HOUR)
    machine.clock.observe(date, 0)
    assert machine.error == HOUR
    machine.ask()
    assert -1 < machine.error <= 0
