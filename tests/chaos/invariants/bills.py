"""What has run is billed as what it was, and nothing else is."""

from chaos.reading import is_spot
from soak import facts

BILLING_FINALIZER = "gpu.cozystack.io/billing"


def a_pod_keeps_its_finalizer_until_it_is_billed(watcher, before, after):
    pod = after or before
    is_protected = after and BILLING_FINALIZER in after["metadata"].get("finalizers", ())
    if "nodeName" in pod["spec"] and facts.shares(pod) and not is_protected:
        started = watcher.history.billed_claims[pod["metadata"]["uid"]]
        assert len(started) >= len(facts.items(pod["metadata"])), f"pod {facts.key_of(pod)} could end unbilled"


def a_record_is_never_changed(watcher, before, after):
    assert not before, f"usage record {before['metadata']['name']} was changed"


def a_record_is_for_what_was_sold(watcher, before, after):
    if not after:
        return
    history, record = watcher.history, after["spec"]
    claim = history.claims[record["claimUID"]]
    if facts.reservation_of(claim):
        assert record["claimUID"] in history.granted, f"block {facts.key_of(claim)} is billed, but was never granted"
    if facts.is_on_demand(claim):
        assert facts.made_for(claim) in history.landed, f"{facts.key_of(claim)} is billed for a pod without a node"
    sold = "Spot" if is_spot(claim) else "OnDemand" if facts.is_template(claim) else "Held"
    # The first release wrote no type.
    assert record.get("type", sold) == sold, f"{facts.key_of(claim)} is billed as {record['type']}, not {sold}"
