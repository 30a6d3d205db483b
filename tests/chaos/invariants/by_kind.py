"""To add an invariant, write a function in this folder, list it here, and plant a bug for it in `chaos.plants`."""

from chaos.invariants import bills, kept_units, limits, orders, pods, shares

CHECKS = {
    "GPUClaim": (
        limits.a_bind_fits_its_node,
        limits.an_order_fits_its_budgets,
        shares.a_block_leaves_after_its_share,
        kept_units.booked_units_go_to_nobody_else,
        kept_units.earmarked_units_go_to_no_other_order,
        orders.nothing_ends_early_or_comes_back,
        pods.pinned_pods_have_their_claims,
    ),
    "GPUReservation": (
        limits.a_booking_fits_its_budgets,
        kept_units.booked_units_go_to_nobody_else,
        orders.a_batch_is_granted_whole,
        orders.nothing_ends_early_or_comes_back,
    ),
    "Pod": (
        limits.an_ungated_pod_fits_its_budgets,
        pods.pinned_pods_have_their_claims,
        pods.no_pod_is_admitted_raw,
        pods.no_pod_that_has_room_is_deleted,
        bills.a_pod_keeps_its_finalizer_until_it_is_billed,
    ),
    "Node": (shares.no_share_is_written_as_zero, shares.a_held_share_has_its_blocks),
    "GPUUsageRecord": (bills.a_record_is_never_changed, bills.a_record_is_for_what_was_sold),
}
