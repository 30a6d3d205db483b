import tomllib
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[3]


def test_ansible_builder_finds_the_client_in_the_versions_that_the_project_needs():
    named = yaml.safe_load((ROOT / "meta/execution-environment.yml").read_text())["dependencies"]["python"]
    requirements = [line for line in (ROOT / named).read_text().splitlines() if not line.startswith("#")]
    assert any(line.startswith("kubernetes") for line in requirements)
    assert set(requirements) <= set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
