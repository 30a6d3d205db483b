"""What `make demo` and `make lab` run."""

import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from lab.ansible import CHECKOUT, RUN_TIMEOUT
from lab.binaries import OVERRIDE, binaries_folder, cache_home
from lab.process import Process
from lab.waiting import wait_for


@pytest.fixture
def start(lab_folder, request):
    """Start the command. After the test, none of its files and processes may remain."""
    scratch = lab_folder / "tmp"
    scratch.mkdir(exist_ok=True)
    environment = {"PYTHONPATH": str(CHECKOUT / "tests"), "TMPDIR": str(scratch), "XDG_CACHE_HOME": str(cache_home())}
    process = Process([sys.executable, "-m", "lab"], lab_folder / f"logs/{request.node.name}.log", environment)

    def run(command, env=None):
        process.command.append(command)
        process.env |= {"COLUMNS": "120"} | (env or {})
        process.start()
        return process

    def survivors():
        commands = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]))
        return [command for command in commands if str(scratch) in " ".join(command)]

    yield run
    process.kill()
    wait_for(lambda: not survivors(), "the lab's processes to end")
    assert list(scratch.iterdir()) == []


def wait_for_text(process, text):
    process.wait_until(lambda: text in process.log.read_text(), f"it printed {text!r}", RUN_TIMEOUT)


def test_the_demo_shows_a_reservation_a_rival_who_gets_the_rest_and_the_bill(start):
    demo = start("demo")
    assert demo.wait(RUN_TIMEOUT) == 0
    output = demo.log.read_text()
    assert re.search(r"h100-sxm5-80gb +container +16 +8 ", output)
    assert "Reservation team holds 2 blocks of 6 units" in output
    assert "12 units held and billed on 2 nodes, 8 in use" in output
    # Each node has no free unit, 6 that are reserved and 2 that run on demand.
    assert len(re.findall(r"gpu-[12] +Ready +h100\S+ +\S{8} +\d +\d +0 +0 +0 +6 +2", output)) == 2
    assert re.search(r"preempted only globex/batch-[\w-]+\.\n", output)
    bill = re.findall(r"^(\w+) +(\w+) +[\d.]+ +([\d.]+) +EUR", output, re.MULTILINE)
    assert [line[:2] for line in bill] == [("acme", "Held"), ("globex", "OnDemand"), ("globex", "Spot")]
    assert all(float(cost) > 0 for *_, cost in bill)


def test_the_lab_stays_up_for_the_commands_it_prints_until_ctrl_c(start):
    lab = start("up")
    wait_for_text(lab, "Logs are in")
    commands = re.findall(r"^  ((?:export|kubectl) .*)$", lab.log.read_text(), re.MULTILINE)
    commands.append("kubectl wait deployment/train -n globex --for=condition=Available --timeout=60s")
    shell = subprocess.run(["sh", "-ec", "\n".join(commands)], capture_output=True, text=True, check=False)
    assert shell.returncode == 0, shell.stderr
    assert all(text in shell.stdout for text in ("gpu-4", "Draining gpu-1", "0 faults"))
    os.kill(lab.pid, signal.SIGINT)
    assert lab.wait() == 0


def test_ctrl_c_in_the_middle_of_the_playbook_cleans_up(start, lab_folder):
    demo = start("demo")
    logs = "tmp/*/ansible/*.log"
    demo.wait_until(lambda: any("TASK" in log.read_text() for log in lab_folder.glob(logs)), "Ansible ran", RUN_TIMEOUT)
    os.kill(demo.pid, signal.SIGINT)
    assert demo.wait() == 130
    assert "Traceback" not in demo.log.read_text()


def test_a_server_that_fails_is_named_with_its_own_words(start, tmp_path):
    for name in ("etcd", "kube-scheduler", "kube-controller-manager"):
        (tmp_path / name).symlink_to(binaries_folder() / name)
    (tmp_path / "kube-apiserver").write_text("#!/bin/sh\necho unknown flag; exit 3\n")
    (tmp_path / "kube-apiserver").chmod(0o755)

    demo = start("demo", {OVERRIDE: str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)})
    assert demo.wait() == 1
    output = demo.log.read_text()
    assert "kube-apiserver exited with status 3" in output
    assert "unknown flag" in output
    assert "Traceback" not in output
    assert (tmp_path / "gpuhold/last-failure/etcd.log").exists()
