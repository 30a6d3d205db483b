"""Which holds a node can no longer keep. A node stops taking holds at once, but loses them only after the grace."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from gpuhold.api.claims import Claim
from gpuhold.api.meta import EPOCH
from gpuhold.api.names import Reason
from gpuhold.api.nodes import Node
from gpuhold.api.scheduling import matches, tolerates
from gpuhold.rules.decision import Trouble
from gpuhold.rules.sets import find_set
from gpuhold.rules.store import Store


@dataclass(slots=True)
class _Supply:
    """One resource name on one node. Holds feel the most that it served during the last grace period."""

    served: int
    felt: int
    # What it served before each recent drop, and when that drop's grace ends.
    drops: list[tuple[int, datetime]] = field(default_factory=list)
    # Whether a lack of room is the node's doing rather than a raw pod's.
    shrunk: bool = False

    def observe(self, served: int, now: datetime, grace: timedelta) -> None:
        if served < self.served:
            self.drops.append((self.served, now + grace))
        self.served = served
        self.drops = [(units, end) for units, end in self.drops if end > now and units > served]
        felt = max((units for units, _ in self.drops), default=served)
        self.shrunk |= felt < self.felt
        self.felt = felt


@dataclass(slots=True)
class _History:
    supplies: dict[str, _Supply] = field(default_factory=dict)
    unsuited_since: dict[tuple[str, Trouble], datetime] = field(default_factory=dict)
    troubles: dict[str, Trouble] = field(default_factory=dict)


@dataclass(slots=True)
class Review:
    changed_claims: list[str]
    next_deadline: datetime | None


class Losses:
    def __init__(self, store: Store, grace: timedelta) -> None:
        self._store = store
        self._grace = grace
        self._histories: dict[str, _History] = {}
        # By claim key, for the node where the claim is stored.
        self.troubles: dict[str, Trouble] = {}
        # By node and resource name: the units that were held when a loss began.
        self.expected = {name: dict(each.expected) for name, each in store.gpu_nodes.items() if each.expected}

    def accept(self, node: str) -> None:
        self.expected.pop(node, None)

    def review(self, name: str, now: datetime) -> Review:
        store = self._store
        history = self._histories.pop(name, None) or _History()
        node = store.nodes.get(name)
        claims = [claim for claim in store.claims_on(name) if claim.holds]
        deadlines: list[datetime] = []
        if node is None:
            self.accept(name)
            history.supplies, history.unsuited_since = {}, {}
            troubles = dict.fromkeys((claim.key for claim in claims), Trouble.NODE_DOWN)
        else:
            self._observe_supplies(node, history, claims, now)
            troubles = self._find_troubles(node, history, claims, now)
            self._forget_recovered(node)
            deadlines += (end for supply in history.supplies.values() for _, end in supply.drops)
            deadlines += (since + self._grace for since in history.unsuited_since.values())
            if node.unready_since and claims:
                deadlines.append(node.unready_since + self._grace)

        before, history.troubles = history.troubles, troubles
        for key in before:
            moved_to = store.claims[key].node if key in store.claims else ""
            if moved_to not in self._histories or key not in self._histories[moved_to].troubles:
                self.troubles.pop(key, None)
        self.troubles.update(troubles)
        if troubles or history.supplies:
            self._histories[name] = history
        changed = [key for key in before | troubles if before.get(key) != troubles.get(key)]
        return Review(changed, min((each for each in deadlines if each > now), default=None))

    def _observe_supplies(self, node: Node, history: _History, claims: list[Claim], now: datetime) -> None:
        supplies = {}
        for resource, account in self._store.ledger.accounts.get(node.name, {}).items():
            if account.held:
                served = self._store.served(node.name, resource)
                supply = history.supplies.get(resource)
                if supply is None:
                    earlier = _served_before_we_looked(node, resource, served, account.held, account.raw, claims)
                    supply = _Supply(earlier, earlier)
                supply.observe(served, now, self._grace)
                supply.shrunk &= account.held + account.raw > supply.felt
                supplies[resource] = supply
        history.supplies = supplies

    def _find_troubles(self, node: Node, history: _History, claims: list[Claim], now: datetime) -> dict[str, Trouble]:
        troubles = self._find_unsuited(node, history, claims, now)
        held = _units_by_resource(claims)
        short: dict[str, int] = {}
        if node.unready_since and node.unready_since + self._grace <= now:
            troubles = dict.fromkeys((claim.key for claim in claims), Trouble.NODE_DOWN)
            short = held
        else:
            short = {each.resource: held[each.resource] for each in claims if troubles.get(each.key) is _GONE}
            room, lacking = {}, set()
            for resource, supply in history.supplies.items():
                raw = self._store.ledger.account(node.name, resource).raw
                room[resource] = supply.felt - raw
                if held[resource] > room[resource] and (supply.shrunk or held[resource] > supply.felt):
                    lacking.add(resource)
                    # When raw pods make the difference, the held units alone would never look short.
                    short[resource] = held[resource] + (0 if held[resource] > supply.felt else raw)
            if any(units > room[resource] for resource, units in held.items()):
                staying = [
                    each for each in claims if troubles.get(each.key) is not _GONE and not self._is_leaving(each)
                ]
                for claim in self._crowded_out(staying, room):
                    troubles[claim.key] = _GONE if claim.resource in lacking else Trouble.DISPLACED
        for resource, units in short.items():
            self.expected.setdefault(node.name, {}).setdefault(resource, units)
        return troubles

    def _find_unsuited(self, node: Node, history: _History, claims: list[Claim], now: datetime) -> dict[str, Trouble]:
        since = {}
        for claim in claims:
            gpu_class = self._store.classes.get(claim.class_name)
            if gpu_class and not tolerates(gpu_class.spec.tolerations, node.taints):
                # After a restart, the claim still says that it has felt the taint.
                start = now - self._grace if claim.waits_for(Reason.CORDONED) and not node.cordoned else now
                since[claim.key, Trouble.TAINTED] = history.unsuited_since.get((claim.key, Trouble.TAINTED), start)
            selectors = (claim.node_selector, gpu_class.spec.node_selector if gpu_class else {})
            if not all(matches(selector, node.labels) for selector in selectors):
                since[claim.key, _GONE] = history.unsuited_since.get((claim.key, _GONE), now)
        history.unsuited_since = since
        return {
            key: trouble
            for (key, trouble), start in since.items()
            if start + self._grace <= now and not self._store.is_running(self._store.claims[key])
        }

    def _is_leaving(self, claim: Claim) -> bool:
        booking = self._store.bookings.get(claim.key)
        if booking is None:
            return claim.deleted is not None and not claim.consumer_uid
        return not booking.holds or (booking.node_name, booking.resource_name) != (claim.node, claim.resource)

    def _crowded_out(self, claims: list[Claim], room: dict[str, int]) -> list[Claim]:
        """Running claims stay. The others stay by set, longest held first, as far as they fit."""
        sets: dict[str, list[Claim]] = {}
        for claim in claims:
            if self._store.is_running(claim):
                room[claim.resource] -= claim.count
            else:
                sets.setdefault(find_set(self._store, claim.subject).claims[0].key, []).append(claim)
        victims = []
        for members in sorted(sets.values(), key=lambda members: max(map(_seniority, members))):
            needed = _units_by_resource(members)
            misfits = [claim for claim in members if needed[claim.resource] > room[claim.resource]]
            victims += misfits
            if not misfits:
                for resource, units in needed.items():
                    room[resource] -= units
        return victims

    def _forget_recovered(self, node: Node) -> None:
        if node.ready and node.name in self.expected:
            expected = self.expected.pop(node.name)
            short = {name: units for name, units in expected.items() if self._is_short(node, name, units)}
            if short:
                self.expected[node.name] = short

    def _is_short(self, node: Node, resource: str, units: int) -> bool:
        classes = self._store.offers.classes_by_resource.get(resource, {}).values()
        if not classes and not self._store.ledger.account(node.name, resource).held:
            return False  # Nobody offers or holds it any more.
        selected = not classes or any(matches(each.spec.node_selector, node.labels) for each in classes)
        return not selected or self._store.served(node.name, resource) < units


_GONE = Trouble.UNITS_GONE


def _served_before_we_looked(node: Node, resource: str, served: int, held: int, raw: int, claims: list[Claim]) -> int:
    """A binder that starts in the middle of a dip gives it a whole grace period."""
    if served < held:
        return held + raw
    if any(claim.waits_for(Reason.DISPLACED) for claim in claims):
        return served
    # Capacity includes the unhealthy devices.
    return max(served, min(held + raw, node.capacity.get(resource, 0)))


def _units_by_resource(claims: list[Claim]) -> Counter[str]:
    units: Counter[str] = Counter()
    for claim in claims:
        units[claim.resource] += claim.count
    return units


def _seniority(claim: Claim) -> tuple[datetime, datetime, str]:
    return claim.status.held_since or EPOCH, claim.created, claim.key
