"""One control plane for each test file.

A file asks for more by overriding `control_plane_options` or `binder_flags` with a module-scoped fixture.
"""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from lab.ansible import Ansible
from lab.binder import Binder, external_mode
from lab.control_plane import ControlPlane
from lab.install import install
from lab.missing import skip_outside_ci
from lab.ports import free_port
from lab.process import tail
from lab.virt_controller import VirtController

LAB_FOLDER = pytest.StashKey[Path]()
FAILED = pytest.StashKey[bool]()
# The workers take whole files. One of these, begun last, would keep a worker busy long after the others.
LONGEST_FILES = (
    "test_killed_runs",
    "test_molecule",
    "test_demo",
    "test_catalog",
    "test_upgrade",
    "test_release",
    "test_uninstall",
    "test_operating_the_playbooks",
    "test_removing_shares",
    "test_render",
    "test_site",
    "test_install_refusals",
    "test_install",
    "test_agent_role",
    "test_chaos",
    "test_bad_day",
    "test_agent",
    "test_choosing_the_cluster",
)


def pytest_collection_modifyitems(items):
    ranks = {name: rank for rank, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    module = item.getparent(pytest.Module)
    if report.failed and LAB_FOLDER in module.stash:
        module.stash[FAILED] = True
        for log in sorted(module.stash[LAB_FOLDER].glob("logs/*.log")):
            report.sections.append((str(log), tail(log, 30 if log.name.startswith("gpu-") else 5)))
    return report


@pytest.fixture(scope="session")
def needs_prometheus():
    if missing := [program for program in ("prometheus", "promtool") if not shutil.which(program)]:
        skip_outside_ci(f"These tests need {' and '.join(missing)}. Run: apt-get install prometheus")


@pytest.fixture(scope="module")
def lab_folder(request):
    """Kept when a test fails. Unlike tmp_path, its name is short enough for the Unix sockets under it."""
    folder = request.node.stash[LAB_FOLDER] = Path(tempfile.mkdtemp(prefix="gpuhold-"))
    yield folder
    shutil.rmtree(folder / "etcd" if FAILED in request.node.stash else folder, ignore_errors=True)


@pytest.fixture(scope="module")
def control_plane_options():
    """Keywords for ControlPlane, such as {"scheduler": True, "controller_manager": True}."""
    return {}


@pytest.fixture(scope="module")
def control_plane(lab_folder, control_plane_options):
    with ControlPlane(lab_folder, **control_plane_options) as plane:
        yield plane


@pytest.fixture(scope="module")
def api(control_plane):
    return control_plane.api


@pytest.fixture(scope="module")
def webhook_port():
    return free_port()


@pytest.fixture(scope="module")
def ansible(control_plane, webhook_port):
    """Aimed at the control plane, in external binder mode."""
    runner = Ansible(control_plane.folder / "ansible", control_plane.kubeconfig)
    runner.variables |= external_mode(webhook_port)
    return runner


@pytest.fixture(scope="module")
def installed(control_plane, ansible):
    """The control plane as the install playbook leaves it. A test of installing runs the playbook itself."""
    install(control_plane, ansible)
    return control_plane


@pytest.fixture(scope="module")
def binder_flags():
    return []


@pytest.fixture(scope="module")
def binder(installed, webhook_port, binder_flags):
    with Binder(installed, *binder_flags, webhook_port=webhook_port) as replica:
        yield replica


@pytest.fixture(scope="module")
def virt(control_plane):
    with VirtController(control_plane) as controller:
        yield controller


@pytest.fixture
def kubelets():
    """For a Fleet whose nodes run pods until the test ends."""
    with ExitStack() as stack:
        yield stack
