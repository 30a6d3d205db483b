"""Order the blocks that a reservation lacks: all of them, or none.

Once they all fit, their units are set aside, the claims are made, and then bound. Until one write to the reservation
grants them all, they are tentative. A new leader that finds tentative blocks finishes the batch if the rest still
fits, and otherwise deletes them unbilled.
"""

from collections import Counter
from itertools import islice

from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.api.meta import whole_seconds
from gpuhold.api.reservations import Reservation
from gpuhold.rules.cache.set_aside import Place, Units
from gpuhold.rules.fit.blocks import check_blocks, crosses_a_booking, place_blocks
from gpuhold.rules.fit.lifetimes import short_enough_from
from gpuhold.rules.fit.order_checks import Failure, check_end
from gpuhold.rules.output import claim_status
from gpuhold.rules.output.block_writes import create_blocks
from gpuhold.rules.steps.shared.claim_writes import hold
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine, needed_by, wake_on, write
from gpuhold.rules.steps.shared.queue_key import QueueKey, Stage, queue_key
from gpuhold.rules.steps.shared.reservations import (
    WRITES_AT_ONCE,
    ReservationContext,
    delete_tentative,
    set_reservation_status,
)


def order_blocks(context: ReservationContext) -> Plan:
    reservation = context.reservation
    if not reservation or reservation.closed_at or reservation.lifetime.starts_after(context.now):
        return NOTHING
    return needed_by(_Batch(context, reservation).plan(), reservation)


class _Batch:
    def __init__(self, context: ReservationContext, reservation: Reservation) -> None:
        self._context = context
        self._view = context.view
        self._reservation = reservation
        tentative = context.blocks.tentative
        self._orders = sorted((block for block in tentative if block.is_order), key=lambda block: block.key)
        self._bound = [block for block in tentative if not block.is_order]
        # How many still need a node, whether their claims exist or not.
        self._unplaced = reservation.replicas - len(context.blocks.granted) - len(self._bound)

    def plan(self) -> Plan:
        context, view, reservation = self._context, self._view, self._reservation
        aside = view.set_aside.of(reservation.ref)
        if aside and not (sum(aside.values()) == self._unplaced * reservation.count and self._still_fits(aside)):
            return combine(self._wait_silently(), Plan(wake_at=context.now))
        if any(block.holds and view.is_tentative(block) for block in context.blocks.deleted):
            return self._wait_silently()  # Granting the batch now would bill these too.
        if broken := [block for block in self._bound if not self._serves(block)]:
            return delete_tentative(broken)
        if self._bound and crosses_a_booking(view, reservation, {block.node for block in self._bound}, context.now):
            return delete_tentative(self._bound)
        if self._unplaced <= 0 and not self._bound:
            return NOTHING
        # Also just before the grant, since the tenant may have changed the end after the last bind.
        too_long = None if reservation.status.started_at else check_end(view, reservation, context.now)
        if self._unplaced <= 0 and not too_long:
            return self._grant()
        # Budgets have counted what is booked since its order.
        failure = check_blocks(view, context.config, reservation, self._unplaced - reservation.booked_blocks)
        if failure := failure or too_long:
            return self._give_up(failure)
        if reservation.namespace not in view.namespaces or not view.classes[reservation.class_name].has_finalizer:
            # Its budgets are not known yet, or its class could still vanish under it. Either ends in a moment.
            return self._wait_silently()
        if strays := [block for block in self._orders if block.batch != reservation.next_batch]:
            return delete_tentative(strays)  # Their creation has landed late. Once bound, they would count as granted.
        if not aside:
            nodes = place_blocks(view, reservation, self._unplaced, context.now)
            if isinstance(nodes, Failure):
                return self._give_up(nodes)
            aside = {Place(node, reservation.class_name): blocks * reservation.count for node, blocks in nodes.items()}
        return self._create(aside) if len(self._orders) < self._unplaced else self._bind(aside)

    @property
    def _key(self) -> QueueKey:
        """A batch that has begun or was booked goes before new orders. An increase is only as old as its wait."""
        reservation = self._reservation
        key = queue_key(
            self._view, [reservation], Stage.LOST if self._bound or reservation.booked_blocks else Stage.ORDER
        )
        if not reservation.status.granted_batches or self._orders or self._bound:
            return key
        since = reservation.waiting.last_transition_time if reservation.waiting else None
        return key._replace(created=since or self._context.now)

    def _create(self, aside: Units) -> Plan:
        wanted = min(self._unplaced - len(self._orders), WRITES_AT_ONCE)
        writes = islice(create_blocks(self._reservation, self._view.claims), wanted)
        return combine(write(*writes, key=self._key), Plan(set_aside={self._reservation.ref: aside}))

    def _bind(self, aside: Units) -> Plan:
        context, count = self._context, self._reservation.count
        resource, left, writes = self._view.classes[self._reservation.class_name].resource, Counter(aside), []
        places = (place for place, units in aside.items() for _ in range(units // count))
        for block, place in zip(self._orders[:WRITES_AT_ONCE], places, strict=False):
            left[place] -= count
            writes.append(
                hold(context, block, claim_status.placed(block.status, place.node, resource, context.now), "bound")
            )
        return combine(write(*writes, key=self._key), Plan(set_aside={self._reservation.ref: +left}))

    def _grant(self) -> Plan:
        """No pod could use the blocks that an earlier leader has bound, so the time without a leader is not billed."""
        context, now = self._context, whole_seconds(self._context.now)
        early = [
            block for block in self._bound if (block.status.held_since or now) < min(self._view.leading_since, now)
        ]
        if not early:
            return write(set_reservation_status(context, self._reservation, None, grant=True))
        anew = ((block, replace(block.status, held_since=now, bound_at=now)) for block in early[:WRITES_AT_ONCE])
        return write(*(hold(context, block, status, "bound anew") for block, status in anew))

    def _give_up(self, failure: Failure) -> Plan:
        """A disabled binder deletes nothing, because a restore may not have written the blocks' status yet."""
        nothing_aside = Plan(set_aside={self._reservation.ref: {}})
        if (self._bound or self._orders) and self._context.config.enabled:
            return combine(delete_tentative(self._bound + self._orders), nothing_aside)
        later = short_enough_from(self._view, self._reservation, self._context.now)
        waits = Plan(waiting={self._reservation.key: failure.refusal}, wake_at=later)
        return combine(waits, wake_on(self._key, *failure.wake_on), nothing_aside)

    def _wait_silently(self) -> Plan:
        return Plan(waiting={self._reservation.key: None}, set_aside={self._reservation.ref: {}})

    def _serves(self, block: Claim) -> bool:
        serves = block.class_name in self._view.serving.by_node.get(block.node, {})
        return serves and not self._view.hold_problem(block)

    def _still_fits(self, aside: Units) -> bool:
        view, selector = self._view, self._reservation.node_selector.items()
        if not view.has_set_aside_units(self._reservation.ref):
            return False
        if crosses_a_booking(view, self._reservation, (place.node for place in aside), self._context.now):
            return False
        return not selector or all(selector <= view.nodes[place.node].labels.items() for place in aside)
