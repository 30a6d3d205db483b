"""Runs on the control node. Prints a digest of what the agent is installed from, and with --output zips it."""

import argparse
import hashlib
import sys
import zipfile
from pathlib import Path

COLLECTION = Path(__file__).resolve().parents[3]
CODE = ("controller/gpuhold/**/*.py", "plugins/module_utils/gpuhold_host/*.py", "pyproject.toml")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheelhouse")
    parser.add_argument("--output")
    options = parser.parse_args()

    sources = [*(path for pattern in CODE for path in COLLECTION.glob(pattern)), COLLECTION / "constraints.txt"]
    files = {f"source/{path.relative_to(COLLECTION)}": path for path in sources}
    if options.wheelhouse:
        wheels = {f"wheels/{path.name}": path for path in Path(options.wheelhouse).glob("*.whl")}
        if not any(name.startswith("wheels/hatchling-") for name in wheels):
            sys.exit(f"agent_wheelhouse: {options.wheelhouse} lacks the wheels. Make them with `make wheelhouse`.")
        # The agent is built from this collection, whichever version the wheelhouse was made from.
        files |= {name: path for name, path in wheels.items() if not name.startswith("wheels/gpuhold-")}

    digest = hashlib.sha256()
    for name, path in sorted(files.items()):
        digest.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    print(digest.hexdigest()[:12])

    if options.output:
        with zipfile.ZipFile(options.output, "w", strict_timestamps=False) as bundle:
            # The build wants these two, but a change to them is no reason to restart an agent.
            for name, path in (
                files | {f"source/{each}": COLLECTION / each for each in ("README.md", "LICENSE")}
            ).items():
                bundle.write(path, name)


if __name__ == "__main__":
    main()
