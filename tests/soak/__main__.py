import argparse
import logging
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice, repeat

from soak.run import is_on_demand, run

RUN_LENGTH = 1000


def main():
    parser = argparse.ArgumentParser(prog="python -m soak", description=f"Seeded runs of {RUN_LENGTH} steps each.")
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0, help="the first run's seed")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--on-demand", action="store_true", help="only the seeds that run in on-demand mode")
    options = parser.parse_args()
    wanted = (seed for seed in count(options.seed) if is_on_demand(seed) or not options.on_demand)
    seeds = list(islice(wanted, -(-options.steps // RUN_LENGTH)))
    started, landed = time.monotonic(), Counter()
    with ProcessPoolExecutor(options.jobs, initializer=logging.disable) as pool:
        for done, seen in enumerate(pool.map(run, seeds, repeat(RUN_LENGTH)), 1):
            landed += seen
            if done % 100 == 0:
                print(f"{done * RUN_LENGTH:,} steps", flush=True)
    print(f"{len(seeds) * RUN_LENGTH:,} steps broke no invariant, in {time.monotonic() - started:.0f} s.")
    print("Writes that landed, and in brackets what befell pods:")
    for summary, times in landed.most_common():
        print(f"{times:>10,}  {summary}")


if __name__ == "__main__":
    main()
