"""The collection as users get it: built into a tarball and installed from that."""

from pathlib import Path

from lab.ansible import CHECKOUT, Ansible


def build_tarball(ansible: Ansible, source: Path = CHECKOUT) -> Path:
    ansible.run("ansible-galaxy", "collection", "build", str(source), "--output-path", str(ansible.folder / "dist"))
    return next(ansible.folder.glob("dist/*.tar.gz"))


def install_collection(ansible: Ansible, source: str | Path) -> Path:
    """Replace this runner's link to the checkout with an installed copy, and return its folder."""
    collection = ansible.folder / "collections/ansible_collections/gpuhold/k8s"
    collection.unlink()
    ansible.run("ansible-galaxy", "collection", "install", str(source))
    return collection
