"""What must hold of a cluster that has been left alone for a moment. Each check takes the watcher."""

from collections import Counter
from functools import partial

from chaos import reading
from soak import aftermath, facts
from soak.timed import ends


def shares_equal_a_recount(watcher):
    """Where units are earmarked or booked, the free share may be lower than what is free."""
    for node in watcher.all("Node"):
        name, found, due = node["metadata"]["name"], facts.published(node), _due_shares(watcher, node)
        for share in found.keys() | due.keys():
            has, wants = found.get(share, 0), due.get(share, 0)
            may_be_lower = share.startswith("gpuhold.free.") and _keeps_units(watcher, name)
            assert has == wants or (may_be_lower and has < wants), f"{name} has {has} of {share}, and not {wants}"
        assert all(found.values()), f"{name} keeps a share of 0"


def no_pod_stays_on_units_of_others(watcher):
    for node in watcher.all("Node"):
        pods = reading.pods_beyond_their_shares(watcher, node["metadata"]["name"])
        assert not (keys := list(map(facts.key_of, pods))), f"{keys} stay on units that are not their own"


def nothing_outlasts_its_end(watcher):
    for order in filter(ends.is_order_with_an_end, watcher.all("GPUClaim") + watcher.all("GPUReservation")):
        if facts.phase(order) != "Expired" and not facts.is_deleted(order):
            assert ends.due(order) > watcher.now, f"{facts.key_of(order)} outlasts its end"


def every_order_that_fits_is_bound(watcher):
    def open_to(claim, node, free):
        return 0 if _keeps_units(watcher, node) else free

    aftermath.every_order_that_fits_is_bound(_WithoutSpot(watcher), partial(_free_units, watcher), open_to)


def reports_equal_a_recount(watcher):
    """The leader's ledger, as far as it shows from outside."""
    classes, firm = watcher.all("GPUClass"), _WithoutSpot(watcher)
    for gpu_class in classes:
        resource, reported = facts.resource_of(gpu_class), gpu_class["status"]["free"]
        serving = (
            each for each in watcher.all("Node") if facts.takes_new_holds(watcher.stored, each, gpu_class, classes)
        )
        free = {(name := node["metadata"]["name"]): max(_free_units(watcher, name, resource), 0) for node in serving}
        least = sum(units for name, units in free.items() if not _keeps_units(watcher, name))
        assert least <= reported <= sum(free.values()), f"{resource} has {free} free, not {reported}"
    for budget in watcher.all("GPUBudget"):
        spaces = facts.covered(watcher.stored, budget)
        used = facts.used(firm.all("GPUClaim"), spaces, "total", firm.all("Pod"), watcher.all("GPUReservation"))
        assert budget["status"]["used"]["total"] == used, f"{budget['metadata']['name']} should report {used} used"


def every_reservation_has_its_blocks(watcher):
    for reservation in watcher.all("GPUReservation"):
        key = facts.key_of(reservation)
        if facts.phase(reservation) not in ("Scheduled", "Expired") and not facts.is_deleted(reservation):
            blocks = (each for each in watcher.all("GPUClaim") if facts.reservation_of(each) == key)
            held = sum(facts.holds(each) and not facts.is_deleted(each) for each in blocks)
            assert held == reservation["spec"]["replicas"], f"{key} has {held} blocks"


def every_pod_with_room_has_a_node(watcher):
    """With room everywhere, a pod with a share waits only if its reservation is full or has not started."""
    pods = [pod for pod in watcher.all("Pod") if facts.is_live(pod) and facts.shares(pod)]
    for pod in (each for each in pods if "nodeName" not in each["spec"]):
        ((share, units),) = facts.shares(pod).items()
        if reading.is_held_share(share):
            has_room = any(
                _due_shares(watcher, node).get(share, 0) - _requested(watcher, node["metadata"]["name"])[share] >= units
                for node in watcher.all("Node")
            )
            assert not has_room, f"pod {facts.key_of(pod)} waits although its reservation has room"
        else:
            raise AssertionError(f"pod {facts.key_of(pod)} waits although there is room")


ALWAYS = (
    shares_equal_a_recount,
    no_pod_stays_on_units_of_others,
    nothing_outlasts_its_end,
    every_order_that_fits_is_bound,
    reports_equal_a_recount,
)
WITH_ROOM = (aftermath.every_pod_that_can_start_has, every_reservation_has_its_blocks, every_pod_with_room_has_a_node)


class _WithoutSpot:
    """The watcher, as if there were no spot pods."""

    def __init__(self, watcher):
        self.stored, self.find, self.now, self._watcher = watcher.stored, watcher.find, watcher.now, watcher

    def all(self, kind):
        return [each for each in self._watcher.all(kind) if not reading.is_spot(each)]


def _due_shares(watcher, node):
    name, classes, due = node["metadata"]["name"], watcher.all("GPUClass"), Counter()
    for block in filter(facts.reservation_of, filter(facts.holds, watcher.all("GPUClaim"))):
        if block["status"]["nodeName"] == name and not facts.is_deleted(block):
            due[facts.held_share(block)] += block["spec"]["count"]
    requested = _requested(watcher, name)
    for gpu_class in (each for each in classes if facts.takes_new_holds(watcher.stored, node, each, classes)):
        resource = facts.resource_of(gpu_class)
        suffix = f"{gpu_class['metadata']['name']}.{resource}"
        due[f"gpuhold.free.{suffix}"] = _free_units(watcher, name, resource) + requested[f"gpuhold.free.{suffix}"]
        if gpu_class["spec"].get("spot"):
            due[f"gpuhold.spot.{suffix}"] = facts.served(watcher.stored, name, resource)
    return {share: units for share, units in due.items() if units >= max(requested[share], 1)}


def _requested(watcher, node):
    return sum((Counter(facts.shares(pod)) for pod in facts.pods_on(watcher.all("Pod"), node)), Counter())


def _free_units(watcher, node, resource):
    """A reservation's or a consumer's holds and pods take the same units."""
    held, used = Counter(), Counter()
    for claim in reading.firm_claims(watcher):
        if facts.place(claim) == (node, resource):
            user = facts.reservation_of(claim) or claim["status"].get("attachedTo", {}).get("uid")
            held[user] += claim["spec"]["count"]
    for pod in facts.pods_on(_WithoutSpot(watcher).all("Pod"), node):
        reservations = map(reading.reservation_of_share, filter(reading.is_held_share, facts.shares(pod)))
        used[next(reservations, pod["metadata"]["uid"])] += facts.requests(pod).get(resource, 0)
    return facts.served(watcher.stored, node, resource) - (held | used).total()


def _keeps_units(watcher, node):
    statuses = [each.get("status", {}) for each in watcher.all("GPUClaim") + watcher.all("GPUReservation")]
    return any(
        each["nodeName"] == node
        for status in statuses
        for key in ("earmarks", "bookedNodes")
        for each in status.get(key, ())
    )
