"""Compile pod_resources.proto into a bytes literal.

protoc's own Python output runs only on recent protobuf releases, and hosts have whatever their distribution ships.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

PROTO = Path(__file__).resolve().parent
TARGET = PROTO.parent / "plugins/module_utils/gpuhold_host/pod_resources_descriptor.py"
BYTES_PER_LINE = 48


def render() -> str:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "descriptor")
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--descriptor_set_out={output}"]
        subprocess.run([*protoc, "pod_resources.proto"], cwd=PROTO, check=True)
        descriptor = output.read_bytes()
    lines = [f"    {descriptor[at : at + BYTES_PER_LINE]!r}\n" for at in range(0, len(descriptor), BYTES_PER_LINE)]
    return (
        '"""Generated from proto/pod_resources.proto by proto/generate.py. Do not edit."""\n\n'
        f"# fmt: off\nFILE_DESCRIPTOR_SET = (\n{''.join(lines)})\n"
    )


if __name__ == "__main__":
    TARGET.write_text(render())
