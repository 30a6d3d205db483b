"""The usage that a claim's status stands for."""

from datetime import datetime

from msgspec.structs import replace

from gpuhold.api.claims import Claim, Period
from gpuhold.api.usage import Usage
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config


def last_period(claim: Claim, until: datetime) -> Period:
    """The part of its hold that no period's record covers."""
    since = claim.status.billed_from or claim.status.held_since or until
    return Period(since, max(since, until), claim.status.price)


def usage_of(claim: Claim, period: Period) -> Usage:
    return Usage(
        namespace=claim.namespace,
        claim=claim.name,
        claim_uid=claim.uid,
        class_name=claim.class_name,
        count=claim.count,
        since=period.since,
        until=period.until,
        type=claim.usage_type,
        reservation=claim.reservation.partition("/")[2],
        price=period.price.per_hour if period.price else "",
        currency=period.price.currency if period.price else "",
    )


def usage_to_record(view: View, config: Config, claim: Claim, period: Period) -> Usage:
    namespace = view.namespaces.get(claim.namespace)
    labels = {key: namespace.labels[key] for key in config.usage_labels if namespace and key in namespace.labels}
    budgets = tuple(each.name for each in view.budgets_of(claim.namespace))
    return replace(usage_of(claim, period), labels=labels, budgets=budgets)
