"""Turns what changed into writes. The caller sends them and reports back; nothing here waits."""

from collections import deque
from datetime import datetime, timedelta

from gpuhold.api import kinds
from gpuhold.api.claims import Claim
from gpuhold.api.meta import EPOCH, Subject
from gpuhold.rules.agenda import Agenda, Alarms
from gpuhold.rules.decide import decide
from gpuhold.rules.decision import Decision, Stage, Turn
from gpuhold.rules.ledger import BUDGET_SCOPE
from gpuhold.rules.losses import Losses
from gpuhold.rules.outbox import Outbox
from gpuhold.rules.policy import Policy
from gpuhold.rules.reporter import Reporter
from gpuhold.rules.sets import ClaimSet, find_set
from gpuhold.rules.waiting import RoomGate
from gpuhold.rules.world import World
from gpuhold.rules.writes import Notice, Outcome, Write

_SET_KINDS = frozenset([kinds.CLAIM, kinds.POD, kinds.VMI, kinds.VM])
# A decision that raised is a bug. Its set is tried again later, and the others go on.
_RETRY_AFTER_BUG = timedelta(seconds=30)
# Looks that find nothing to do, before the caller gets to run something else.
_LOOKS_PER_CALL = 100


class Planner:
    """Lives for one term of one leader, and starts with no memory."""

    def __init__(self, world: World, policy: Policy) -> None:
        self.world = world
        self.policy = policy
        self.losses = Losses(world, policy.grace)
        self.outbox = Outbox(world, self._revisit)
        self.reporter = Reporter(world, policy, self.losses, self.outbox)
        # Events to send. They are a courtesy, so a flood drops the oldest.
        self.notices: deque[Notice] = deque(maxlen=4096)
        self._agenda = Agenda()
        self._alarms: Alarms[Subject] = Alarms()
        self._told: dict[Subject, Notice] = {}
        for key in list(world.bookings):
            world.book(key, None)
        world.revisit_everything()

    @property
    def has_work(self) -> bool:
        return bool(self._agenda or self.world.changes)

    @property
    def has_urgent_work(self) -> bool:
        return self._agenda.has_due(Stage.GATED)

    @property
    def next_deadline(self) -> datetime | None:
        return min(filter(None, (self._alarms.next, self.outbox.next_deadline)), default=None)

    def next_writes(self, now: datetime) -> list[Write]:
        """The writes of the most urgent set that has any. Ask only when they can be sent at once."""
        for _ in range(_LOOKS_PER_CALL):
            self.catch_up(now)
            turn = self._agenda.pop(self.world)
            if turn is None:
                break
            try:
                if writes := self._look_at(turn, now):
                    return writes
            except Exception:
                self._alarms.set(turn.subject, now + _RETRY_AFTER_BUG)
                raise
        return []

    def answered(self, write: Write, outcome: Outcome, now: datetime, complaint: str = "") -> None:
        if outcome is Outcome.REFUSED and write.needed_by:
            message = f"the API server refuses the binder's write to {write.kind.name} {write.name}: {complaint}"
            self._tell([Notice(write.needed_by, "WriteRefused", message)])
        if outcome is Outcome.APPLIED and write.notice:
            self.notices.append(write.notice)
        if write.kind is kinds.USAGE_RECORD and outcome is not Outcome.REFUSED:
            claim = self.world.claims.get(write.subject.key)
            if claim and claim.version == write.version:
                self.world.recorded_holds[claim.uid] = claim.status.hold_number or 0
            self.reporter.recorded(write.name)
        self.outbox.answered(write, outcome, now)

    def catch_up(self, now: datetime) -> None:
        """Take in what has changed and what has come due."""
        self.outbox.expire(now)
        for subject in self._alarms.due(now):
            if subject.kind is kinds.NODE:
                self.world.changes.nodes[subject.key] = None
            else:
                self._revisit(subject)
        # Settling a write drops its booking, which is a change in turn.
        while self.world.changes:
            changes = self.world.take_changes()
            for subject in changes.versions:
                self.outbox.version_changed(subject)
                if self.world.version(subject) is None:
                    self._told.pop(subject, None)
            for node in changes.accepted_losses:
                self.reporter.loss_changed(node)
                self.losses.accept(node)
            for node in filter(None, changes.nodes):
                self._review(node, now)
            for subject in changes.sets:
                self._revisit(subject)
            for class_name in changes.room.keys():  # noqa: SIM118 (not a dict)
                for gate in self._agenda.gates(class_name):
                    assert isinstance(gate, RoomGate)
                    if any(gate.is_open_on(self.world, node) for node in changes.room[class_name]):
                        self._agenda.open(gate)
            for scope in sorted(changes.scopes):
                for gate in self._agenda.gates(scope):
                    if gate.is_open(self.world):
                        self._agenda.open(gate)
                if scope.source == BUDGET_SCOPE:
                    self.reporter.revisit(Subject(kinds.BUDGET, scope.name))
            self.reporter.take(changes, now)

    def _review(self, node: str, now: datetime) -> None:
        expected = dict(self.losses.expected.get(node, {}))
        review = self.losses.review(node, now)
        if expected != self.losses.expected.get(node, {}):
            self.reporter.loss_changed(node)
        if review.next_deadline:
            self._alarms.set(Subject(kinds.NODE, node), review.next_deadline)
        keys = review.changed_claims + [claim.key for claim in self.world.claims_on(node) if self._wants_room(claim)]
        for key in keys:
            self._revisit(Subject(kinds.CLAIM, key))

    def _wants_room(self, claim: Claim) -> bool:
        """Whether it may be waiting for units on its own node, which no gate covers."""
        gpu_class = self.world.classes.get(claim.class_name)
        return claim.waiting is not None or (gpu_class is not None and gpu_class.resource != claim.resource)

    def _revisit(self, subject: Subject) -> None:
        if subject.kind not in _SET_KINDS:
            self.reporter.revisit(subject)
            return
        found = self.world.objects[subject.kind].get(subject.key)
        # A guess on the early side: a decision that turns out less urgent is queued again.
        stage = Stage.UPKEEP
        alone = subject.key not in self.world.named_by
        if alone and isinstance(found, Claim) and not (found.deleted or found.consumer_uid or found.origin):
            stage = Stage.MOVE if found.holds else Stage.LOST if found.lost else Stage.ORDER
        self._agenda.push(
            Turn.of(stage, found) if found else Turn(stage, EPOCH, subject.key, subject.kind.name, subject)
        )

    def _look_at(self, turn: Turn, now: datetime) -> list[Write]:
        group = find_set(self.world, turn.subject)
        self._agenda.forget(group.subjects)
        if busy := self._busy_subjects(group):
            self.outbox.block(turn.subject, busy[0])
            self._earmark(group, turn, now)
            return []
        decision = self._decide(group, now)
        if decision.turn and decision.turn > turn and self._agenda.has_earlier(decision.turn):
            self._agenda.push(decision.turn)
            return []
        if decision.wake_at:
            self._alarms.set(turn.subject, decision.wake_at)
        self._tell(decision.notices)
        for write in decision.writes:
            if not self.outbox.is_free(write.subject):
                self.outbox.block(turn.subject, write.subject)
                return []
        for write in decision.writes:
            self.outbox.send(write, turn.subject)
        return decision.writes

    def _decide(self, group: ClaimSet, now: datetime) -> Decision:
        decision = decide(self.world, self.policy, self.losses.troubles, group, now)
        for turn, gate in decision.gates:
            self._agenda.line_up(turn, gate)
        return decision

    def _busy_subjects(self, group: ClaimSet) -> list[Subject]:
        """A pod's release that is under way must hold its claims still, even if its VMI is gone by now."""
        uids = [consumer.uid for consumer in group.consumers]
        for claim in group.claims:
            uids += (claim.consumer_uid, claim.origin.uid if claim.origin else "")
        pods = [Subject(kinds.POD, key) for uid in uids for key in self.world.pods_of_consumer[uid]]
        return [subject for subject in group.subjects + pods if subject in self.outbox.pending]

    def _earmark(self, group: ClaimSet, turn: Turn, now: datetime) -> None:
        """Units that come free while a claim's last refusal is still being written are not for those behind it."""
        if any(claim.key in self.world.bookings for claim in group.claims):
            return
        decision = self._decide(group, now)
        if decision.turn and decision.turn <= turn:
            for write in decision.writes:
                if write.booking and write.subject in self.outbox.pending:
                    self.world.book(write.subject.key, write.booking)

    def _tell(self, notices: list[Notice]) -> None:
        for notice in notices:
            told = self._told.get(notice.about.subject)
            if not told or (told.about.uid, told.message) != (notice.about.uid, notice.message):
                self._told[notice.about.subject] = notice
                self.notices.append(notice)
