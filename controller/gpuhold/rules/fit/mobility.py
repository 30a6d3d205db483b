"""Whether a hold has to leave its node, should leave it, or has to stay."""

from collections.abc import Sequence

from gpuhold.api.claims import Claim
from gpuhold.rules.cache.view import HoldProblem, View


def has_lost_units(view: View, claim: Claim) -> bool:
    """Its node cannot keep it any more, so it moves or turns Lost, whatever its class's `onCordon` says."""
    return view.hold_problem(claim) in (HoldProblem.NODE_DOWN, HoldProblem.UNITS_GONE)


def is_displaced(view: View, claim: Claim) -> bool:
    return view.hold_problem(claim) is HoldProblem.DISPLACED


def is_draining(view: View, claim: Claim) -> bool:
    """Its node is cordoned or under maintenance, or has had an untolerated taint for a whole grace period."""
    node = view.nodes.get(claim.node)
    is_closed = node is not None and (node.cordoned or view.is_under_maintenance(node.name))
    return is_closed or view.hold_problem(claim) is HoldProblem.TAINTED


def stays(view: View, claim: Claim) -> bool:
    """Its class says `onCordon: Stay`, and its node still has its units."""
    gpu_class = view.classes.get(claim.class_name)
    return bool(claim.holds and gpu_class and gpu_class.spec.on_cordon == "Stay") and not has_lost_units(view, claim)


def tied_to(view: View, claims: Sequence[Claim], ignoring_pins_of: str = "") -> frozenset[str] | None:
    """The only nodes where these claims may be together, or None if nothing ties them."""
    failed = {claim.node for claim in claims if has_lost_units(view, claim)}
    staying = [claim for claim in claims if stays(view, claim) and claim.node not in failed]
    pinned = (each for each in claims if not (ignoring_pins_of and each.consumer_uid == ignoring_pins_of))
    fixed = {each.node for each in pinned if view.is_pinned(each)}
    fixed |= {each.node for each in staying if is_draining(view, each) or not _is_ready(view, each.node)}
    if fixed:
        return frozenset(fixed if len(fixed) == 1 else ())
    # Stay claims on two working nodes meet on one of them, or their consumer could never start.
    return frozenset(claim.node for claim in staying) or None


def _is_ready(view: View, name: str) -> bool:
    return name in view.nodes and view.nodes[name].ready
