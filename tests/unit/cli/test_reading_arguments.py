import re
import shlex

import pytest

from gpuhold.cli.parser import parse_options
from gpuhold.cli.times import moment
from lab.plugin import run

COMMANDS = (
    "classes",
    "nodes",
    "claims",
    "claim",
    "reservations",
    "reserve",
    "extend",
    "release",
    "budget",
    "calendar",
    "explain",
    "drain-preview",
    "maintenance",
    "usage",
    "doctor",
)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2026-12", "2026-12-01T00:00:00"),
        (" 2026-12-05\r\n", "2026-12-05T00:00:00"),
        ("2026/1/5", "2026-01-05T00:00:00"),
        ("2026-12-01t09:30:15z", "2026-12-01T09:30:15"),
        ("2026-12-01 09:30 UTC", "2026-12-01T09:30:00"),
        ("2026-12-01T00:30:00+01:00", "2026-11-30T23:30:00"),
        ("2026-12-01T00:00:00.123456789-00:00", "2026-12-01T00:00:00.123456"),
    ],
)
def test_dates(typed, meant):
    assert moment(typed).isoformat() == f"{meant}+00:00"


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("usage --from 01/12/2026", "ambiguous"),
        ("usage --from 26-12-01", "ambiguous"),
        ("usage --from 2026-12-01T09:30:00", "without a time zone"),
        ("usage --to 2026-02-30", "not in the calendar"),
        ("usage --to 0001-01-01T00:00:00+01:00", "not in the calendar"),
        ("usage --to yesterday", "not a date"),
        ("usage --month 2026-12-01", "not a month"),
        ("usage --by tenant", "namespace,class,claim"),
        ("claims -o csv", "json"),
        ("claim a --class b --count 0", "from 1 to 1024"),
        ("claim a --class b --count 1.5", "from 1 to 1024"),
        ("claim a --class b --node-selector zone", "zone=a"),
        ("claim a_b --class b", "not a name"),
        ("claim a", "--class"),
        ("release a -A", "use -n"),
        ("reserve a --class b -A", "use -n"),
        ("reserve a.b --class b", "not a reservation's name"),
        ("reserve gpuclaim/a --class b", "not a reservation's name"),
        ("reserve a --class b --replicas 4097", "from 0 to 4096"),
        ("release acme/a -n globex", "contradicts"),
        ("explain a,b=c", "not a name"),
        ("node", "invalid choice"),
    ],
)
def test_bad_input_is_one_line_and_status_2(command, complaint):
    result = run(*command.split())
    assert (result.status, complaint in result.error) == (2, True), result


@pytest.mark.parametrize(
    "command",
    [
        "explain train -n acme -o json",
        "-n acme -ojson explain train",
        "explain ' Train ' --namespace=ACME -o=JSON",
        "explain acme/train -o json",
        "explain gpuclaim.gpu.cozystack.io/train -nacme --output json",
    ],
)
def test_spellings_of_one_command(command):
    options = parse_options(shlex.split(command))
    assert (options.claim, options.namespace, options.output) == ("train", "acme", "json")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Pod/a", ("Pod", None)),
        ("acme/pods/a", ("Pod", "acme")),
        ("acme/vm/a", ("VirtualMachine", "acme")),
        ("virtualmachineinstance.kubevirt.io/a", ("VirtualMachineInstance", None)),
        ("vms/a", (None, "vms")),
        ("acme/Reservation/a", ("GPUReservation", "acme")),
        ("gpureservation.gpu.cozystack.io/a", ("GPUReservation", None)),
        ("vm/gpuclaim/a", ("GPUClaim", "vm")),
    ],
)
def test_what_explain_is_asked_about(typed, meant):
    options = parse_options(["explain", typed])
    assert (options.kind and options.kind.name, options.namespace, options.claim) == (*meant, "a")


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_help_has_examples_that_parse(command):
    result = run(*command.split(), "--help")
    examples = re.findall(r"^  kubectl gpu (.*?)(?:   .*)?$", result.out, re.MULTILINE)
    assert (result.status, len(examples) >= 2) == (0, True)
    assert all(parse_options(example.split()).command in COMMANDS for example in examples)
