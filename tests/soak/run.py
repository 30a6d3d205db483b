"""One seeded run."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from soak import aftermath
from soak.hosts import PeopleWithHosts
from soak.line.people import PeopleInLine
from soak.on_demand import aftermath as on_demand_aftermath
from soak.on_demand.people import PeopleOnDemand
from soak.on_demand.referee import ShareReferee
from soak.on_demand.storm import LONG_LAGS, SHORT_LAGS, LaggingStorm
from soak.people import People
from soak.referee import Referee
from soak.spot.people import PeopleWithSpot
from soak.storm import FAULTS, Storm
from soak.timed.people import PeopleWithTime


class Scene(NamedTuple):
    people: Callable
    is_on_demand: bool = False
    # For each write that meets a fault of one sort, how many meet none.
    luck: int = 14


class Everybody(PeopleInLine, PeopleWithSpot, PeopleWithTime):
    pass


SCENES = {
    # Claims, pinned pods and VMs.
    "pins": Scene(partial(People, rush=False)),
    # The same on hosts with physical cards.
    "cards": Scene(PeopleWithHosts),
    # Only orders and releases for a few units, on a far worse network.
    "rush": Scene(partial(People, rush=True), luck=4),
    "shares": Scene(PeopleOnDemand, is_on_demand=True),
    "time": Scene(PeopleWithTime, is_on_demand=True),
    "spot": Scene(PeopleWithSpot, is_on_demand=True),
    # Earmarks, making room and maintenance.
    "line": Scene(PeopleInLine, is_on_demand=True),
    "all": Scene(Everybody, is_on_demand=True),
}


def run(name, seed, steps):
    """Returns how many writes of each sort landed."""
    scene = SCENES[name]
    if scene.is_on_demand:
        storm = LaggingStorm(seed, ShareReferee, LONG_LAGS if seed % 2 else SHORT_LAGS)
        check_aftermath = on_demand_aftermath.check_aftermath
    else:
        storm, check_aftermath = Storm(seed, Referee), aftermath.check_aftermath
    people, fates = scene.people(storm), FAULTS + ["ok"] * scene.luck
    # In some runs the binder keeps up, and in others it is far behind.
    busy = storm.random.choice([0.1, 0.2, 0.4])
    for step in range(steps):
        try:
            _step(storm, people, busy, fates)
            storm.tick()
            storm.referee.check()
        except AssertionError as error:
            raise AssertionError(f"scene {name}, seed {seed}, step {step}: {error}") from error
    try:
        check_aftermath(storm, people)
    except AssertionError as error:
        raise AssertionError(f"scene {name}, seed {seed}, after the faults: {error}") from error
    return storm.referee.seen


def _step(storm, people, busy, fates):
    random, roll = storm.random, storm.random.random()
    if random.random() < busy or not (storm.flights or storm.news or storm.planner.has_work):
        random.choice(people.actions)()
    elif roll < 0.004:
        storm.restart()
    elif roll < 0.014:
        storm.relist(random.choice(["GPUClaim", "GPUClaim", "Pod", "Node", "VirtualMachineInstance"]))
    elif roll < 0.03 and storm.strays:
        storm.land(storm.strays.pop(random.randrange(len(storm.strays))))
    elif roll < 0.3 and storm.news:
        for kind in random.sample(list(storm.news), min(len(storm.news), 5)):
            storm.deliver(kind, random.choice([1, 2, 50]))
    elif roll < 0.7 and storm.flights:
        for flight in random.choices(storm.flights, k=8):
            storm.advance(flight, random.choice(fates))
    else:
        for _ in range(random.choice([1, 4])):
            storm.plan()
