"""ansible-test's validate-modules cannot run offline, so this checks the same promise."""

import importlib
import sys
import types
from pathlib import Path

import pytest
import yaml
from ansible.module_utils import basic

PLUGINS = Path(__file__).parents[3] / "plugins"
DEFAULTS = {"type": "str", "required": False, "default": None, "choices": None, "elements": None, "aliases": None}


class ConstructedError(BaseException):
    """Stops main() as soon as it has made its AnsibleModule."""


@pytest.fixture
def load(monkeypatch):
    package = types.ModuleType("plugins_under_test")
    package.__path__ = [str(PLUGINS)]
    monkeypatch.setitem(sys.modules, package.__name__, package)
    return lambda name: importlib.import_module(f"{package.__name__}.{name}")


def comparable(options, nested):
    return {
        name: {key: option.get(key, default) for key, default in DEFAULTS.items()}
        | {"options": comparable(option.get(nested, {}), nested)}
        for name, option in options.items()
    }


@pytest.mark.parametrize("name", sorted(path.stem for path in PLUGINS.glob("modules/[!_]*.py")))
def test_documentation_matches_the_argument_spec(name, load, monkeypatch):
    def construct(_self, argument_spec, supports_check_mode=False, **_):
        raise ConstructedError(argument_spec, supports_check_mode)

    monkeypatch.setattr(basic.AnsibleModule, "__init__", construct)
    module = load(f"modules.{name}")
    with pytest.raises(ConstructedError) as constructed:
        module.main()
    argument_spec, supports_check_mode = constructed.value.args

    documentation = yaml.safe_load(module.DOCUMENTATION)
    options = documentation.get("options", {})
    fragments = documentation.get("extends_documentation_fragment", [])
    for fragment in [fragments] if isinstance(fragments, str) else fragments:
        text = load(f"doc_fragments.{fragment.removeprefix('gpuhold.k8s.')}").ModuleDocFragment.DOCUMENTATION
        options |= yaml.safe_load(text)["options"]

    assert documentation["module"] == name
    assert comparable(options, "suboptions") == comparable(argument_spec, "options")
    assert all(option["description"] for option in options.values())
    assert supports_check_mode
    assert any(f"gpuhold.k8s.{name}" in task for task in yaml.safe_load(module.EXAMPLES))
    assert yaml.safe_load(module.RETURN)
