"""One run. The seed fixes what is tried; how it interleaves is up to the machine."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random

from chaos.pair import PATIENCE
from lab import objects
from lab.waiting import wait_for

BINDER_FLAGS = ["--lost-capacity-grace=2s"]
# Between two faults of one lane.
PAUSE_SECONDS = (0.5, 3)


@contextmanager
def churning(churn):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(churn.run, stop)
        try:
            yield
        finally:
            stop.set()
            running.result()


def wait_for_binds(watcher, total, stop=None):
    def is_over():
        return watcher.binds >= total or watcher.violations or (stop and stop.is_set())

    wait_for(is_over, "the binder to bind more claims", PATIENCE)


def storm(faults, watcher, seed, rounds, repeats, binds_per_fault):
    """A round has each slow fault once, and beside them each cheap one `repeats` times. Returns counts by kind.

    Each fault waits until there have been `binds_per_fault` binds for it, so it strikes a busy binder on any machine.
    """
    struck, stop, turn = [], threading.Event(), threading.Lock()
    every, kinds = faults.slow | faults.lingering | faults.cheap, list(faults.slow)
    slow = [kind for number in range(rounds) for kind in Random(seed + number).sample(kinds, len(kinds))]
    lanes = [slow, *([kind] * rounds * min(repeats, 2) for kind in faults.lingering)]
    lanes += ([kind] * rounds * repeats for kind in faults.cheap)
    due = watcher.binds

    def walk(lane):
        nonlocal due
        random = Random(f"{seed} {lane[0]}")
        try:
            for kind in lane:
                stop.wait(random.uniform(*PAUSE_SECONDS))
                with turn:
                    due += binds_per_fault
                    wait_for_binds(watcher, due, stop)
                if stop.is_set() or watcher.violations:
                    return
                every[kind](random)
                struck.append(kind)
                if lane is slow:
                    print(f"{len(struck):>4} faults, {watcher.binds} binds; the last was: {kind}", flush=True)
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(len(lanes)) as pool:
        try:
            list(pool.map(walk, lanes))
        finally:
            stop.set()
            watcher.check()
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
