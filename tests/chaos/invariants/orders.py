"""A tenant gets all that it has ordered, for as long as it has ordered it."""

from datetime import timedelta

from chaos.reading import batches
from soak import facts
from soak.timed import ends

# The binder takes its time from the API server's Date header, which has whole seconds.
CLOCK_ERROR = timedelta(seconds=1)


def a_batch_is_granted_whole(watcher, before, after):
    if before and after and batches(after) > batches(before):
        key = facts.key_of(after)
        blocks = (each for each in watcher.all("GPUClaim") if facts.reservation_of(each) == key)
        granted = sum(each["metadata"]["uid"] in watcher.history.granted for each in blocks)
        assert granted >= after["spec"]["replicas"], f"{key} is granted only a part of its blocks"


def nothing_ends_early_or_comes_back(watcher, before, after):
    if before and after and ends.is_order_with_an_end(after):
        key = facts.key_of(after)
        assert ends.has_ended(after) or not ends.has_ended(before), f"{key} is no longer Expired"
        if ends.has_ended(after) and not ends.has_ended(before):
            end = min(_ordered_end(before), _ordered_end(after))
            assert end <= watcher.now + CLOCK_ERROR, f"{key} ends before its time"


def _ordered_end(order):
    """By its spec alone. No tenant of the churn changes an end, and no budget imposes one."""
    status = {key: value for key, value in order.get("status", {}).items() if key != "grantedUntil"}
    return ends.due(order | {"status": status})
