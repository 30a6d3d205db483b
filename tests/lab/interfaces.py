"""What a version offers to playbooks and programs, read from its files and its commands.

Each reader gives a set of short statements, such as "gpu-binder --namespace". A later version is compatible if its set
has every statement of the earlier one.
"""

import ast
import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from lab import help_pages
from lab.ansible import Ansible
from lab.api import Object
from lab.versions import Version

COMMANDS = ("gpu-binder", "gpu-node-agent", "kubectl-gpu")


def crd_fields(source: Path) -> set[str]:
    """Each kind's names, selectors and fields, with the fields' types and allowed values."""
    found = set()
    for file in source.glob("roles/binder/files/crds/*.yaml"):
        crd = yaml.safe_load(file.read_text())["spec"]
        names = crd["names"]
        for version in filter(lambda each: each["served"], crd["versions"]):
            kind = f"{crd['group']}/{version['name']} {names['kind']}"
            aliases = [names["plural"], names["singular"], *names.get("shortNames", []), *names.get("categories", [])]
            found.add(f"{kind} has the scope {crd['scope']}")
            found.update(f"{kind} is listed as {alias}" for alias in aliases)
            found.update(f"{kind} has the subresource {name}" for name in version.get("subresources", {}))
            found.update(f"{kind} is selected by {each['jsonPath']}" for each in version.get("selectableFields", []))
            found.update(_schema(kind, version["schema"]["openAPIV3Schema"]))
    return found


def _schema(path: str, schema: Object) -> Iterator[str]:
    yield f"{path} has the type {schema.get('type')}"
    yield from (f"{path} can be {value}" for value in schema.get("enum", []))
    for name, field in schema.get("properties", {}).items():
        if name not in schema.get("required", []):
            yield f"{path}.{name} is optional"
        yield from _schema(f"{path}.{name}", field)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _schema(f"{path}[]", schema[key])


def flags(version: Version) -> set[str]:
    """Each command and subcommand, with the flags and the choices that its --help lists."""
    scripts = [str(version.scripts / command) for command in COMMANDS]
    pages = json.loads(version.run("python", "-I", help_pages.__file__, *scripts))
    found = set(pages)
    for command, page in pages.items():
        # As in "  -o {json,yaml}, --output {json,yaml}". The description follows after two spaces.
        for entry in re.findall(r"^ {2}(-\S+(?: \S+)*)", page, re.MULTILINE):
            choices = [choice for listed in re.findall(r"\{(.*?)\}", entry) for choice in listed.split(",")]
            for flag in re.findall(r"(?:^|, )(--?\w[\w-]*)", entry):
                found.add(f"{command} {flag}")
                found.update(f"{command} {flag} {choice}" for choice in choices)
    return found


def plugins_and_roles(ansible: Ansible) -> set[str]:
    """Each module, filter, inventory plugin and role, with the options and return values that ansible-doc gives."""
    output = ansible.run("ansible-doc", "--metadata-dump", "gpuhold.k8s").output
    dump = json.JSONDecoder().raw_decode(output, output.index("{\n"))[0]["all"]
    found = set()
    for kind, entries in dump.items():
        for name, entry in entries.items():
            if not name.startswith("gpuhold.k8s."):
                continue
            owner = f"{kind} {name.removeprefix('gpuhold.k8s.')}"
            found.add(owner)
            for entry_point, spec in entry.get("entry_points", {}).items():
                found.update(_options(f"{owner} ({entry_point}) takes ", spec.get("options")))
            found.update(_options(f"{owner} takes ", entry.get("doc", {}).get("options")))
            found.update(_return_values(f"{owner} returns ", entry.get("return")))
    return found


def _options(prefix: str, options: Object | None) -> Iterator[str]:
    for name, option in (options or {}).items():
        # An option that was renamed still answers to its aliases.
        for path in (prefix + each for each in [name, *option.get("aliases", [])]):
            yield path
            if not option.get("required"):
                yield f"{path}, which is optional"
            yield from (f"{path}={choice}" for choice in option.get("choices", []))
            yield from _options(f"{path}.", option.get("suboptions") or option.get("options"))


def _return_values(prefix: str, values: Object | None) -> Iterator[str]:
    for name, value in (values or {}).items():
        yield f"{prefix}{name} as {value['type']}"
        yield from _return_values(f"{prefix}{name}.", value.get("contains"))


def playbooks(source: Path) -> set[str]:
    """The playbooks, and the shared `gpu_` variables. No role declares those, so each is read with a default."""
    found = {f"playbook {file.stem}" for file in source.glob("playbooks/*.yml")}
    for file in [*source.glob("playbooks/**/*.yml"), *source.glob("roles/**/*.yml")]:
        found.update(f"variable {name}" for name in re.findall(r"(?<![.\w])(gpu_\w+) \| default", file.read_text()))
    return found


def host_imports(source: Path) -> set[str]:
    """The modules of gpuhold_host and their public functions and classes, as `pkgutil.resolve_name` takes them."""
    found = set()
    root = source / "plugins/module_utils"
    for file in root.glob("gpuhold_host/**/*.py"):
        module = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        defined = [
            each for each in ast.parse(file.read_text()).body if isinstance(each, ast.FunctionDef | ast.ClassDef)
        ]
        found |= {module, *(f"{module}:{each.name}" for each in defined if not each.name.startswith("_"))}
    return found


def keys(value: object, path: str = "") -> set[str]:
    """The path of every key in a JSON value."""
    if isinstance(value, dict):
        return {found for key, inner in value.items() for found in {f"{path}.{key}", *keys(inner, f"{path}.{key}")}}
    if isinstance(value, list):
        return {found for inner in value for found in keys(inner, f"{path}[]")}
    return set()


def csv_columns(text: str) -> set[str]:
    """With their places, since a program may read a column by its number."""
    return {f"column {number} is {name}" for number, name in enumerate(next(csv.reader(text.splitlines())), 1)}


def metrics(page: str) -> set[str]:
    """Each metric of a /metrics page with its type and labels, apart from those that the client library adds."""
    found = set()
    for family in text_string_to_metric_families(page):
        if family.name.startswith(("python_", "process_")) or family.name.endswith("_created"):
            continue
        found.add(f"{family.name} is a {family.type}")
        # A counter shows its labels only once it has counted something, which is a matter of chance.
        if family.type != "counter":
            found.update(f"{family.name} has the label {label}" for each in family.samples for label in each.labels)
    return found
