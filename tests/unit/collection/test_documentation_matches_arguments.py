"""ansible-test's validate-modules cannot run offline, so this checks the same promise."""

import importlib
from pathlib import Path

import pytest
import yaml
from ansible.module_utils import basic
from ansible_collections.gpuhold.k8s.plugins.doc_fragments.cluster import ModuleDocFragment

ROOT = Path(__file__).parents[3]
MODULES = sorted(path.stem for path in ROOT.glob("plugins/modules/[a-z]*.py"))


class Constructed(BaseException):
    pass


def load(name):
    return importlib.import_module(f"ansible_collections.gpuhold.k8s.plugins.modules.{name}")


def essentials(options):
    return {
        name: (
            option.get("type", "str"),
            option.get("required", False),
            *(option.get(key) for key in ("default", "choices", "elements", "aliases")),
            essentials(option.get("options") or option.get("suboptions") or {}),
        )
        for name, option in options.items()
    }


def uses_cluster(name):
    return "gpuhold.k8s.cluster" in yaml.safe_load(load(name).DOCUMENTATION).get("extends_documentation_fragment", "")


@pytest.mark.parametrize("name", MODULES)
def test_a_module_documents_exactly_its_arguments_and_supports_check_mode(name, monkeypatch):
    def construct(self, argument_spec, supports_check_mode=False, **_):
        raise Constructed(argument_spec, supports_check_mode)

    monkeypatch.setattr(basic.AnsibleModule, "__init__", construct)
    module = load(name)
    with pytest.raises(Constructed) as constructed:
        module.main()
    arguments, supports_check_mode = constructed.value.args

    documented = yaml.safe_load(module.DOCUMENTATION)["options"]
    if uses_cluster(name):
        documented |= yaml.safe_load(ModuleDocFragment.DOCUMENTATION)["options"]
    assert essentials(documented) == essentials(arguments)
    assert supports_check_mode
    assert yaml.safe_load(module.DOCUMENTATION)["module"] == name
    assert all(option["description"] for option in documented.values())
    assert any(f"gpuhold.k8s.{name}" in task for task in yaml.safe_load(module.EXAMPLES))
    assert yaml.safe_load(module.RETURN)


def test_the_action_group_has_every_module_that_takes_a_kubeconfig():
    group = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())["action_groups"]["cluster"]
    assert group == [name for name in MODULES if uses_cluster(name)]


@pytest.mark.parametrize("role", sorted(ROOT.glob("roles/*")), ids=lambda role: role.name)
def test_a_role_documents_exactly_its_defaults(role):
    defaults = yaml.safe_load((role / "defaults/main.yml").read_text())
    options = yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    assert options.keys() == defaults.keys()
    assert {name: option["default"] for name, option in options.items() if "default" in option} == {
        name: value for name, value in defaults.items() if "{{" not in str(value)
    }
