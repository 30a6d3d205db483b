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


def test_the_demo_shows_each_command_and_a_hold_that_outlasts_its_pod(start):
    demo = start("demo")
    assert demo.wait(RUN_TIMEOUT) == 0
    output = demo.log.read_text()
    assert re.search(r"l40s +passthrough +8 +4 ", output)
    assert "Claim render holds 3 units" in output
    assert len(re.findall(r"Bound +gpu-\d", output)) == 4
    assert re.search(r"Fix: +free 3 more of \S+ on gpu-1", output)
    assert re.search(r"gpu-1 +Ready +\S+ +███· +3 +0 +0 +1 +0", output)
    assert re.search(r"acme/render .* waits there", output)
    assert "GPU-hours from" in output
    assert re.search(r"acme/pod/notebook.*0 faults, 1 warning", output, re.S)
    first, again = re.findall(r"Running on gpu-\d with 3 x nvidia.com/AD102GL_L40S, held since \S+", output)
    assert first == again
    assert re.search(
        r"by a claim.*\n +claim grab \(Capacity\).*by a raw request.*nvidia.com/AD102GL_L40S", output, re.S
    )


def test_the_lab_stays_up_for_the_commands_it_prints_until_ctrl_c(start):
    lab = start("up")
    wait_for_text(lab, "Logs are in")
    commands = re.findall(r"^  ((?:export|kubectl) .*)$", lab.log.read_text(), re.MULTILINE)
    commands.append("kubectl wait gpuclaim/finetune -n globex --for=condition=Ready --timeout=60s")
    shell = subprocess.run(["sh", "-ec", "\n".join(commands)], capture_output=True, text=True, check=False)
    assert shell.returncode == 0, shell.stderr
    assert "gpu-4" in shell.stdout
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
