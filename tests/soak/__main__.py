import argparse
import logging
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from soak.plants import PLANTS, first_catch
from soak.run import SCENES, run

RUN_LENGTH = 1000


def main():
    parser = argparse.ArgumentParser(prog="python -m soak", description=f"Seeded runs of {RUN_LENGTH} steps each.")
    parser.add_argument("--steps", type=int, default=1_000_000, help="of all runs together")
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=list(SCENES), help="they take turns")
    parser.add_argument("--seed", type=int, default=0, help="of each scene's first run")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--plants", action="store_true", help="instead, show that each planted bug is caught")
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs, initializer=logging.disable) as pool:
        if options.plants:
            catch_plants(pool, [each for each in PLANTS if each.scene in options.scenes])
        else:
            soak(pool, options)


def soak(pool, options):
    turns = [divmod(number, len(options.scenes)) for number in range(-(-options.steps // RUN_LENGTH))]
    scenes, seeds = [options.scenes[turn] for _, turn in turns], [options.seed + lap for lap, _ in turns]
    started, landed, failed = time.monotonic(), Counter(), 0
    for done, result in enumerate([pool.submit(run, *each, RUN_LENGTH) for each in zip(scenes, seeds, strict=True)], 1):
        if error := result.exception():
            failed += 1
            traceback.print_exception(error)
        else:
            landed += result.result()
        if done % 100 == 0:
            print(f"{done * RUN_LENGTH:,} steps", flush=True)
    if failed:
        raise SystemExit(f"{failed} of {len(seeds)} runs failed.")
    print(f"{len(seeds) * RUN_LENGTH:,} steps broke no invariant, in {time.monotonic() - started:.0f} s.")
    print("Writes that landed, and in brackets what befell pods:")
    for summary, times in landed.most_common():
        print(f"{times:>10,}  {summary}")


def catch_plants(pool, plants):
    missed = 0
    for plant, complaint in zip(plants, pool.map(first_catch, plants), strict=True):
        print(f"{plant.apply.__name__}: {complaint or 'NOT CAUGHT'}", flush=True)
        missed += not complaint
    raise SystemExit(f"{missed} of {len(plants)} planted bugs were not caught." if missed else 0)


if __name__ == "__main__":
    main()
