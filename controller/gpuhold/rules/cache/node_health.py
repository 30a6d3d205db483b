"""Which holds a node can no longer keep. It stops taking new holds at once, but loses them only after the grace."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from gpuhold.api.claims import Claim
from gpuhold.api.names import Reason
from gpuhold.api.nodes import Node
from gpuhold.api.scheduling import matches, tolerates
from gpuhold.rules.cache.failed_cards import when_to_tell
from gpuhold.rules.cache.overfull import crowded_out, units_by_resource
from gpuhold.rules.cache.recent_supply import RecentSupply, first_seen
from gpuhold.rules.cache.store import HoldProblem, Store
from gpuhold.rules.cache.view import View

# By claim key.
Problems = dict[str, HoldProblem]


@dataclass(slots=True)
class _History:
    supplies: dict[str, RecentSupply] = field(default_factory=dict)
    # By claim key and the problem that it will become: since when the node has not suited it.
    unsuited_since: dict[tuple[str, HoldProblem], datetime] = field(default_factory=dict)
    problems: Problems = field(default_factory=dict)
    # Since when the node has not been Ready.
    down_since: datetime | None = None
    # By claim key: when its tenant is to be told of a failed card.
    failed_cards: dict[str, datetime] = field(default_factory=dict)


class Review(NamedTuple):
    changed_claims: list[str]
    # When the next grace period on the node ends, or its maintenance.
    next_review: datetime | None


class NodeHealth:
    """Keeps the store's `hold_problems`, `on_failed_cards` and `expected_units`, for one term of one leader."""

    def __init__(self, store: Store, view: View, grace: timedelta) -> None:
        self._view = view
        self._grace = grace
        self._histories: dict[str, _History] = {}
        self._maintenance_ended = store.maintenances.ended
        self._problems = store.hold_problems
        self._expected = store.expected_units
        self._on_failed_cards = store.on_failed_cards
        self._problems.clear()
        self._on_failed_cards.clear()
        self._expected.clear()
        self._expected.update((name, dict(each.expected)) for name, each in view.gpu_nodes.items() if each.expected)

    def accept_loss(self, node: str) -> None:
        self._expected.pop(node, None)

    def review(self, name: str, now: datetime) -> Review:
        history = self._histories.get(name) or self._histories.setdefault(name, _History())
        node = self._view.nodes.get(name)
        claims = [claim for claim in self._view.claims_on(name) if claim.holds]
        deadlines: list[datetime] = []
        if node is None:
            self.accept_loss(name)
            history.supplies, history.unsuited_since, history.down_since = {}, {}, None
            problems = dict.fromkeys((claim.key for claim in claims), HoldProblem.NODE_DOWN)
        elif maintenance := self._view.maintenances.get(name):
            # Nothing counts meanwhile. Whatever is still wrong at its end then gets a whole grace period.
            history.supplies, history.unsuited_since, history.down_since, problems = {}, {}, None, {}
            self._forget_recovered(node)
            deadlines += filter(None, [maintenance.until])
        else:
            # The Node's own time outlasts a restart, but its clock may be far ahead.
            history.down_since = min(node.unready_since, history.down_since or now) if node.unready_since else None
            if history.down_since and name in self._maintenance_ended:
                history.down_since = max(history.down_since, self._maintenance_ended[name])
            self._observe_supplies(name, history, claims, now)
            problems = self._find_problems(node, history, claims, now)
            self._forget_recovered(node)
            deadlines += (drop.grace_ends for supply in history.supplies.values() for drop in supply.drops)
            deadlines += (since + self._grace for since in history.unsuited_since.values())
            if history.down_since and claims:
                deadlines.append(history.down_since + self._grace)

        problems |= self._find_spot_problems(name, history, deadlines, now)
        before, history.problems = history.problems, problems
        self._publish(before, problems)
        changed = [key for key in before | problems if before.get(key) != problems.get(key)]
        changed += self._review_cards(name, history, claims, now)
        deadlines += history.failed_cards.values()
        if not (problems or history.supplies or history.failed_cards):
            del self._histories[name]
        return Review(changed, min((each for each in deadlines if each > now), default=None))

    def _find_spot_problems(self, name: str, history: _History, deadlines: list[datetime], now: datetime) -> Problems:
        """A spot pod's claim has no units to lose, but its bill must end when its node is down."""
        is_gone = name not in self._view.nodes
        running = (
            [claim.key for claim in self._view.spot_claims_on(name) if claim.holds]
            if is_gone or history.down_since
            else []
        )
        if running and history.down_since and history.down_since + self._grace > now:
            deadlines.append(history.down_since + self._grace)
            return {}
        return dict.fromkeys(running, HoldProblem.NODE_DOWN)

    def _review_cards(self, node: str, history: _History, claims: list[Claim], now: datetime) -> list[str]:
        """Returns the claims that have come to be on a failed card, or no longer are."""
        before = history.failed_cards
        history.failed_cards = when_to_tell(self._view, node, claims, before, now, self._grace)
        if not (before or history.failed_cards):
            return []
        told = self._on_failed_cards.intersection(before)
        due = {key for key, moment in history.failed_cards.items() if moment <= now}
        self._on_failed_cards -= told
        self._on_failed_cards |= due
        return sorted(told ^ due)

    def _publish(self, before: Problems, problems: Problems) -> None:
        for key in before:
            # The claim may have moved, and have a problem on its new node that was reviewed first.
            claim = self._view.claims.get(key)
            elsewhere = self._histories.get(claim.node) if claim else None
            if not (elsewhere and key in elsewhere.problems):
                self._problems.pop(key, None)
        self._problems.update(problems)

    def _observe_supplies(self, node: str, history: _History, claims: list[Claim], now: datetime) -> None:
        view, supplies = self._view, {}
        for resource, account in view.ledger.accounts_on(node).items():
            if account.held:
                supply = supplies[resource] = history.supplies.get(resource) or first_seen(view, node, resource, claims)
                supply.observe(view.supply.served(node, resource), account.held + account.raw, now, self._grace)
        history.supplies = supplies

    def _find_problems(self, node: Node, history: _History, claims: list[Claim], now: datetime) -> Problems:
        problems = self._find_unsuited(node, history, claims, now)
        held = units_by_resource(claims)
        if history.down_since and history.down_since + self._grace <= now:
            for resource, units in held.items():
                self._note_loss(node, resource, units)
            return dict.fromkeys((claim.key for claim in claims), HoldProblem.NODE_DOWN)

        available, shrunk = {}, set()
        for resource, supply in history.supplies.items():
            raw = self._raw_units(node.name, resource)
            available[resource] = supply.highest - raw
            if held[resource] > supply.highest:
                shrunk.add(resource)
                self._note_loss(node, resource, held[resource])
            elif held[resource] > available[resource] and supply.shrunk:
                shrunk.add(resource)
                # Raw pods make the difference, so the held units alone would never look short.
                self._note_loss(node, resource, held[resource] + raw)
        suited = []
        for claim in claims:
            if problems.get(claim.key) is HoldProblem.UNITS_GONE:
                self._note_loss(node, claim.resource, held[claim.resource])
            else:
                suited.append(claim)
        if any(units > available[resource] for resource, units in held.items()):
            for claim in crowded_out(self._view, suited, available):
                problems[claim.key] = HoldProblem.UNITS_GONE if claim.resource in shrunk else HoldProblem.DISPLACED
        return problems

    def _raw_units(self, node: str, resource: str) -> int:
        """Without pods that have a share. Those are about to be attached, or else deleted, and displace no hold."""
        account = self._view.ledger.account(node, resource)
        if not account.raw:
            return 0
        carriers = self._view.carriers_on(node)
        users = {
            user for pod in carriers for user, _, _ in pod.requests_by_user() if user != pod.uid or pod.class_shares
        }
        return account.raw - sum(max(account.balances.get(user, 0), 0) for user in users)

    def _find_unsuited(self, node: Node, history: _History, claims: list[Claim], now: datetime) -> Problems:
        """The idle claims that the node's taints, labels or hardware have not suited for a whole grace period."""
        view, since = self._view, {}
        for claim in claims:
            gpu_class = view.classes.get(claim.class_name)
            if node.taints and gpu_class and not tolerates(gpu_class.spec.tolerations, node.taints):
                # After a restart, the claim's own condition shows that the grace period was already over.
                was_over = claim.waits_for(Reason.CORDONED) and not node.cordoned
                since[claim.key, HoldProblem.TAINTED] = now - self._grace if was_over else now
            class_selector = gpu_class.spec.node_selector if gpu_class else {}
            has_labels = matches(claim.node_selector, node.labels) and matches(class_selector, node.labels)
            if not has_labels or (gpu_class and view.serving.other_hardware(node.name, gpu_class, claim.resource)):
                since[claim.key, HoldProblem.UNITS_GONE] = now
        history.unsuited_since = {each: history.unsuited_since.get(each, start) for each, start in since.items()}
        return {
            key: problem
            for (key, problem), start in history.unsuited_since.items()
            if start + self._grace <= now and not view.is_running(view.claims[key])
        }

    def _note_loss(self, node: Node, resource: str, units: int) -> None:
        self._expected.setdefault(node.name, {}).setdefault(resource, units)

    def _forget_recovered(self, node: Node) -> None:
        if node.ready and node.name in self._expected:
            expected = self._expected.pop(node.name)
            if short := {name: units for name, units in expected.items() if self._is_short(node, name, units)}:
                self._expected[node.name] = short

    def _is_short(self, node: Node, resource: str, units: int) -> bool:
        view = self._view
        if resource in view.serving.classes_by_resource:
            if not view.serving.selecting(node, resource):
                return True
        elif not view.ledger.account(node.name, resource).held:
            return False  # Nobody offers or holds it any more.
        return view.supply.served(node.name, resource) < units
