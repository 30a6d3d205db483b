"""What a tenant is told whose claim waits on a node that is being emptied."""

from collections.abc import Sequence

from gpuhold.api.claims import Claim
from gpuhold.api.names import Reason
from gpuhold.rules.cache.view import View
from gpuhold.rules.output.refusals import Refusal, cordoned
from gpuhold.rules.output.wording import total_units


def cordoned_or_in_maintenance(view: View, claims: Sequence[Claim]) -> Refusal:
    for claim in claims:
        if claim.holds and (maintenance := view.maintenances.get(claim.node)):
            message = (
                f"the node is {maintenance.description}, and {total_units(claims)} cannot move to another now; "
                "the hold is kept, and is usable again when the node returns or the claim can move"
            )
            return Refusal(Reason.CORDONED, message)
    return cordoned(claims)
