"""On the demo's hosts: how `site` ends, and that each playbook changes nothing when it is run again.

`image` needs a container builder, and is run twice in the real-node tier.
"""

import math
from contextlib import ExitStack

import pytest

from lab.demo import FLEET

pytestmark = pytest.mark.slow
ROWS, COLUMNS = 24, 80


@pytest.fixture(scope="module")
def site(lab_folder, api, ansible):
    with ExitStack() as running:
        for name, build in FLEET.items():
            ansible.hosts[name] = running.enter_context(build(name, lab_folder / "hosts", api)).variables
        yield ansible.playbook("gpuhold.k8s.site")


def test_all_that_site_prints_after_its_last_task_fits_one_screen(site):
    ending = site.output.rpartition("TASK [")[2]
    assert f"Nodes:    {len(FLEET)} " in ending
    assert sum(max(math.ceil(len(line.rstrip()) / COLUMNS), 1) for line in ending.splitlines()) <= ROWS, ending


@pytest.mark.parametrize("playbook", ["site", "install", "onboard", "catalog"])
def test_neither_site_nor_a_part_of_it_changes_anything_after_it(site, ansible, playbook):
    run = ansible.playbook(f"gpuhold.k8s.{playbook}")
    assert run.changed == 0, run.output


@pytest.mark.parametrize(
    ("playbook", "flags"),
    [
        ("inventory", ["-e", "gpu_report_file=fleet.json gpu_cards_file=cards.csv"]),
        ("render", []),
        ("offboard", ["--limit", "gpu-1"]),
        ("uninstall", []),
    ],
)
def test_the_others_change_something_only_once(site, ansible, playbook, flags):
    first, second = (ansible.playbook(f"gpuhold.k8s.{playbook}", *flags) for _ in range(2))
    assert first.changed
    assert second.changed == 0, second.output
