import argparse
import shutil
import tempfile
import time
from pathlib import Path
from random import Random

from chaos.aftermath import check_aftermath
from chaos.churn import Churn
from chaos.faults import Faults
from chaos.kubelets import kubelets
from chaos.pair import Pair, Replica
from chaos.run import BINDER_FLAGS, churning, handover_seconds, storm, wait_for_binds
from chaos.upgrade import ON_DEMAND_FLAG, ON_DEMAND_VARIABLES, run_install, upgrade
from chaos.watcher import APISERVER_FLAGS, Watcher
from lab.control_plane import ControlPlane
from lab.ports import free_port
from lab.versions import CURRENT, RELEASES, install_release

REPEATS = 7
BINDS_PER_FAULT = 5
BINDS_PER_UPGRADE_STEP = 25
STEP_SECONDS = 0.02
UPGRADE = "upgrade from the last release"


def main():
    options = _parse_options()
    folder, port = Path(tempfile.mkdtemp(prefix="gpuhold-chaos-")), free_port()
    print(f"Seed {options.seed}. If the run fails, its logs stay in {folder / 'logs'}.", flush=True)
    first = install_release(RELEASES[-1], folder / "release") if options.upgrade else CURRENT
    variables, flags = ({}, []) if options.upgrade else (ON_DEMAND_VARIABLES, [ON_DEMAND_FLAG])
    plane = ControlPlane(folder, scheduler=True, audit=False, apiserver_flags=APISERVER_FLAGS)
    with plane, Watcher(plane) as watcher, kubelets(plane.api, watcher):
        run_install(first, plane, port, **variables)
        churn = Churn(plane.api, watcher, Random(options.seed), STEP_SECONDS)
        churn.set_up()
        with Pair(plane, port, *BINDER_FLAGS, *flags, scripts=first.scripts) as pair:
            if options.rounds:
                _strike(options, plane, pair, port, watcher, churn)
            _time_handovers(plane, pair, options.handovers)
    shutil.rmtree(folder)


def _parse_options():
    parser = argparse.ArgumentParser(prog="python -m chaos", description="Faults against two replicas under churn.")
    flag = parser.add_argument
    flag("--rounds", type=int, default=21, help="of 49 faults each (default: 21)")
    flag("--handovers", type=int, default=3, help="how many of each sort to time at the end (default: 3)")
    flag("--no-upgrade", dest="upgrade", action="store_false", help="begin with the checkout, not the last release")
    flag("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.rounds < 0 or options.handovers < 0:
        parser.error("--rounds and --handovers cannot be negative")
    options.upgrade &= options.rounds > 0
    return options


def _strike(options, plane, pair, port, watcher, churn):
    faults, started = Faults(plane, pair, watcher), time.monotonic()
    with churning(churn):
        if options.upgrade:
            upgrade(plane, pair, port, lambda: wait_for_binds(watcher, watcher.binds + BINDS_PER_UPGRADE_STEP))
            print(f"Upgraded after {time.monotonic() - started:.0f} s and {watcher.binds} binds.", flush=True)
        churn.use_everything()
        struck = storm(faults, watcher, options.seed, options.rounds, REPEATS, BINDS_PER_FAULT)
    struck.update([UPGRADE] * options.upgrade)
    check_aftermath(plane.api, watcher, churn, pair)
    watcher.check()

    print(f"{struck.total()} faults broke no invariant, in {time.monotonic() - started:.0f} s.")
    print(f"{sum(struck[kind] for kind in (*faults.slow, UPGRADE))} of them hit a process.")
    for title, counts in (("Faults", struck), ("Churn", churn.done), ("Checked", watcher.history.seen)):
        print(f"{title}:")
        for name, count in counts.most_common():
            print(f"{count:>8,}  {name}")


def _time_handovers(plane, pair, count):
    for name, end in (("kill -9", Replica.kill), ("SIGTERM", Replica.terminate)) if count else ():
        times = sorted(handover_seconds(plane.api, pair, end) for _ in range(count))
        print(f"From {name} to the other replica's first bind: {', '.join(f'{each:.1f} s' for each in times)}")


if __name__ == "__main__":
    main()
