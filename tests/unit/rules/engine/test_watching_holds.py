"""The chaos watcher excuses a claim that vanishes only where the API server is to blame."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from chaos.referee import HoldReferee
from gpuhold.api.names import CLAIM_FINALIZER
from lab.objects import gpu_claim
from lab.paper_cluster import START, stamp


def hold_that_vanishes(*, first_finalizers, seconds):
    watcher = SimpleNamespace(now=START, find=lambda *_: None)
    referee, claim = HoldReferee(watcher), gpu_claim("c", "l40s")
    metadata = claim["metadata"] | {"uid": "c", "namespace": "a"}
    referee.saw(claim | {"metadata": metadata | {"finalizers": first_finalizers}}, gone=False)
    status = {"phase": "Bound", "heldSince": stamp(START)}
    bound = claim | {"metadata": metadata | {"finalizers": [CLAIM_FINALIZER]}, "status": status}
    referee.saw(bound, gone=False)
    watcher.now += timedelta(seconds=seconds)
    referee.saw(bound, gone=True)
    return referee.holds["c"]


def test_a_delete_that_outruns_a_late_finalizer_ends_the_hold():
    [hold] = hold_that_vanishes(first_finalizers=[], seconds=1)
    assert hold["ended"] == stamp(START + timedelta(seconds=1))


@pytest.mark.parametrize(("first_finalizers", "seconds"), [([CLAIM_FINALIZER], 1), ([], 61)])
def test_any_other_hold_must_not_vanish(first_finalizers, seconds):
    with pytest.raises(AssertionError, match="vanished with its hold"):
        hold_that_vanishes(first_finalizers=first_finalizers, seconds=seconds)
