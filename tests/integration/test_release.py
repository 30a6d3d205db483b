"""`make dist`, and installs by a user who has neither this checkout nor its venv."""

import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest
import yaml

from lab import hosts, objects
from lab.ansible import CHECKOUT, SCRIPTS, Ansible
from lab.binder import Binder, external_mode
from lab.release import install_collection

STRAYS = ("admin.conf", "inventory.yml", "roles/binder/files/tls.key", ".venv/bin/python", "plugins/__pycache__/a.pyc")


def run(*command, folder=CHECKOUT):
    path = {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=os.environ | path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(lab_folder):
    """This working tree as a commit, with what gathers in a checkout beside it, after `make dist`."""
    folder = lab_folder / "gpuhold"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    run("git", "init", folder=folder)
    run("git", "add", "--all", folder=folder)
    run("git", "-c", "user.name=lab", "-c", "user.email=lab@example.com", "commit", "-m", "Release", folder=folder)
    for name in STRAYS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("secret")
    run("make", "--old-file=.venv/lab.ready", "dist", folder=folder)
    shutil.rmtree(folder / ".venv")
    return folder


@pytest.fixture(scope="module")
def files(repository):
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHECKOUT / "galaxy.yml").read_text())["version"] == version
    tarball, wheel = f"gpuhold-k8s-{version}.tar.gz", f"gpuhold-{version}-py3-none-any.whl"
    assert {path.name for path in (repository / "dist").iterdir()} == {tarball, wheel}
    return repository / "dist" / tarball, repository / "dist" / wheel


def test_the_release_holds_no_venv_cache_or_credential(files):
    with tarfile.open(files[0]) as tarball, zipfile.ZipFile(files[1]) as wheel:
        packed, in_wheel = set(tarball.getnames()), wheel.namelist()
    assert {"Containerfile", "constraints.txt", "plugins/filter/resolve_kubeconfig.py"} <= packed
    assert not packed & set(STRAYS)
    assert [name for name in packed if name.startswith((".", "tests", "dist")) or "__pycache__" in name] == []
    assert {name.split("/")[0] for name in in_wheel if "dist-info" not in name} == {"gpuhold", "gpuhold_host"}


@pytest.mark.parametrize("source", ["files", "git"])
def test_a_clean_install_runs_site_and_binds_a_claim(source, repository, files, control_plane, api, webhook_port):
    collection, package = files if source == "files" else [f"git+file://{repository}"] * 2
    folder = control_plane.folder / source
    scripts = folder / "venv/bin"
    run("uv", "venv", "--python", sys.executable, scripts.parent)
    run("uv", "pip", "install", "--python", scripts / "python", "-c", "constraints.txt", "ansible-core", package)

    ansible = Ansible(folder / "ansible", control_plane.kubeconfig, scripts=scripts)
    ansible.variables |= external_mode(webhook_port)
    install_collection(ansible, collection)
    with hosts.l40s_host(source, folder, api) as host:
        ansible.hosts[source] = host.variables | {"ansible_python_interpreter": scripts / "python"}
        ansible.playbook("gpuhold.k8s.site")

        binder = Binder(control_plane, webhook_port=webhook_port)
        binder.command[0] = str(scripts / "gpu-binder")
        with binder:
            (gpu_class,) = api.list("GPUClass")
            api.create(objects.gpu_claim(source, gpu_class["metadata"]["name"], 4, wait=True))
            assert api.wait_for_phase("GPUClaim", source, "Bound")["status"]["nodeName"] == source
            binder.terminate()
