"""One run. The seed fixes what is tried; how it interleaves is up to the machine."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

from chaos.aftermath import check_aftermath
from chaos.faults import Faults
from lab import objects

BINDER_FLAGS = ["--lost-capacity-grace=2s"]
# Between two faults of one lane. It lets the binder get some work done.
PAUSE_SECONDS = (1, 8)


def storm(plane, pair, watcher, churn, seed, rounds, repeats):
    """A round has each slow fault once, and beside them each cheap one `repeats` times. Returns counts by kind."""
    faults, struck, stop = Faults(plane, pair, watcher), [], threading.Event()
    every = faults.slow | faults.lingering | faults.cheap
    kinds = list(faults.slow)
    slow = [kind for number in range(rounds) for kind in Random(seed + number).sample(kinds, len(kinds))]
    lanes = [slow, list(faults.lingering) * rounds * min(repeats, 2)]
    lanes += ([kind] * rounds * repeats for kind in faults.cheap)

    def walk(lane):
        random = Random(f"{seed} {lane[0]}")
        try:
            for kind in lane:
                if stop.wait(random.uniform(*PAUSE_SECONDS)) or watcher.violations:
                    return
                every[kind](random)
                struck.append(kind)
                if lane is slow:
                    print(f"{len(struck):>4} faults, {watcher.binds} binds; the last was: {kind}", flush=True)
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(len(lanes) + 1) as pool:
        churning = pool.submit(churn.run, stop)
        try:
            list(pool.map(walk, lanes))
        finally:
            stop.set()
        churning.result()
    assert not watcher.violations, watcher.violations[0]
    check_aftermath(watcher, churn, pair)
    assert not watcher.violations, watcher.violations[0]
    return Counter(struck)


def handover_seconds(api, pair, end):
    """From `end(leader)` until the other replica has bound a claim that was ordered once the leader was gone."""
    leader = pair.leader()
    pair.withdraw(leader)
    started = time.monotonic()
    end(leader)
    api.create(objects.gpu_claim("handover", "move"))
    api.wait_for_phase("GPUClaim", "handover", "Bound")
    seconds = time.monotonic() - started
    api.delete("GPUClaim", "handover")
    api.wait_gone("GPUClaim", "handover")
    pair.revive(leader)
    return seconds
