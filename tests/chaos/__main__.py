import argparse
import shutil
import tempfile
import time
from pathlib import Path
from random import Random

from chaos.churn import Churn
from chaos.pair import Pair, Replica
from chaos.run import BINDER_FLAGS, handover_seconds, storm
from chaos.watcher import APISERVER_FLAGS, Watcher
from lab.ansible import Ansible
from lab.binder import external_mode
from lab.control_plane import ControlPlane
from lab.ports import free_port

REPEATS = 9


def main():
    parser = argparse.ArgumentParser(prog="python -m chaos", description="Faults against two replicas under churn.")
    parser.add_argument("--rounds", type=int, default=4, help="of 52 faults each (default: 4)")
    parser.add_argument("--handovers", type=int, default=3, help="how many of each sort to time first (default: 3)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.rounds < 0 or options.handovers < 0:
        parser.error("--rounds and --handovers cannot be negative")
    folder, port = Path(tempfile.mkdtemp(prefix="gpuhold-chaos-")), free_port()
    print(f"Seed {options.seed}. If the run fails, its logs stay in {folder / 'logs'}.", flush=True)
    plane = ControlPlane(folder, scheduler=True, audit=False, apiserver_flags=APISERVER_FLAGS)
    with plane, Watcher(plane) as watcher:
        ansible = Ansible(folder / "ansible", plane.kubeconfig)
        ansible.variables |= external_mode(port)
        ansible.playbook("gpuhold.k8s.install")
        churn = Churn(plane.api, watcher, Random(options.seed))
        churn.set_up()
        with Pair(plane, port, *BINDER_FLAGS) as pair:
            _time_handovers(plane, pair, options.handovers)
            if options.rounds:
                started = time.monotonic()
                struck = storm(plane, pair, watcher, churn, options.seed, options.rounds, REPEATS)
                _report(struck, watcher, churn, time.monotonic() - started)
    shutil.rmtree(folder)


def _time_handovers(plane, pair, count):
    for name, end in (("kill -9", Replica.kill), ("SIGTERM", Replica.terminate)) if count else ():
        times = sorted(handover_seconds(plane.api, pair, end) for _ in range(count))
        print(f"From {name} to the other replica's first bind: {', '.join(f'{each:.1f} s' for each in times)}")


def _report(struck, watcher, churn, seconds):
    print(f"{struck.total()} faults broke no invariant, in {seconds:.0f} s.")
    checked = {
        "changes": watcher.events,
        "binds and moves": watcher.binds,
        "usage records": len(watcher.all("GPUUsageRecord")),
    }
    for title, counts in (("Faults", struck), ("Churn", churn.done), ("Checked", checked)):
        print(f"{title}:")
        for name, count in sorted(counts.items(), key=lambda item: -item[1]):
            print(f"{count:>8,}  {name}")


if __name__ == "__main__":
    main()
