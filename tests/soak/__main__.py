import argparse
import logging
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

from soak.run import run

RUN_LENGTH = 1000


def main():
    parser = argparse.ArgumentParser(prog="python -m soak", description=f"Seeded runs of {RUN_LENGTH} steps each.")
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0, help="the first run's seed")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + -(-options.steps // RUN_LENGTH))
    started, landed = time.monotonic(), Counter()
    with ProcessPoolExecutor(options.jobs, initializer=logging.disable) as pool:
        for done, seen in enumerate(pool.map(run, seeds, repeat(RUN_LENGTH)), 1):
            landed += seen
            if done % 100 == 0:
                print(f"{done * RUN_LENGTH:,} steps", flush=True)
    print(f"{len(seeds) * RUN_LENGTH:,} steps broke no invariant, in {time.monotonic() - started:.0f} s.")
    print("Writes that landed:")
    for summary, count in landed.most_common():
        print(f"{count:>10,}  {summary}")


if __name__ == "__main__":
    main()
