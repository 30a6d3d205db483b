import signal
import subprocess
import sys

import pytest

from lab.plugin import run

START = "import sys; from gpuhold.cli.start import start; sys.exit(start())"
# The signal arrives inside an import, and there inside a handler that would swallow an exception.
CTRL_C_ON_IMPORT = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def on_event(event, arguments):
    if event == "import" and arguments[0] == "asyncio":
        try:
            signal.raise_signal(signal.SIGINT)
        except BaseException:
            pass
sys.addaudithook(on_event)
"""


def test_ctrl_c_during_start_up_is_one_line():
    done = subprocess.run([sys.executable, "-c", CTRL_C_ON_IMPORT + START, "--help"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (128 + signal.SIGINT, "", "Interrupted.\n")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/full")
def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-I", "-c", START, "--help"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"error: Cannot write the output: No space left on device.\n")


def test_an_encrypted_kubeconfig_is_named_as_such(tmp_path):
    (tmp_path / "config").write_text("$ANSIBLE_VAULT;1.1;AES256\n6162\n")
    assert "is encrypted with Ansible Vault" in run("claims", f"--kubeconfig={tmp_path}/config").error
