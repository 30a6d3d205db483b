import re

import pytest
from rich.text import Text

from gpuhold.cli.commands.nodes import bar
from gpuhold.cli.output import Field, Report, Table, show
from gpuhold.cli.views.occupancy import Occupancy

ODD = "[red]a[/red] :smile: \x1b]0;title\x07\x9b2J\u202e\nb"


@pytest.fixture(params=["pipe", "terminal"])
def terminal(request, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(request.param == "terminal")))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    return request.param == "terminal"


def without_styles(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)


@pytest.mark.parametrize("output", [None, "json", "yaml"])
def test_text_from_the_cluster_stays_text(capsys, terminal, output):
    show(Report({"x": ODD}, [Table(["A", "B"], [(ODD, Text(ODD, "red"))]), Field("Why:", ODD), ODD], [ODD]), output)
    printed = "".join(capsys.readouterr())
    assert (without_styles(printed) if terminal else printed).replace("\n", "").isprintable()
    assert printed.count("[red]a[/red] :smile:") == (1 if output else 5)


def test_a_table_is_aligned_whole_and_has_no_empty_cell(capsys, terminal):
    show(Report(None, [Table(["NAME", "N", "NOTE"], [("显卡显卡", 0, "x" * 70), ("b", None, Text("y", "red"))])]), None)
    assert without_styles(capsys.readouterr().out).splitlines() == [
        "NAME       N   NOTE",
        f"显卡显卡   0   {'x' * 70}",
        "b          -   y",
    ]


def test_only_a_terminal_wraps_sentences(capsys, terminal):
    show(Report(None, [Field("Why:", "word " * 15)]), None)
    lines = without_styles(capsys.readouterr().out).splitlines()
    assert [line[:13] for line in lines] == ["Why:     word"] + ["         word"] * terminal


def test_no_csv_cell_is_a_formula(capsys):
    show(Report(None, [Table(["a"], [("=1+1",), ("\t@SUM(A1)",), ("-2",), ("+2",), ('a,"b"',), ("1.5",)])]), "csv")
    assert capsys.readouterr().out.splitlines() == ["a", "'=1+1", "' @SUM(A1)", "'-2", "'+2", '"a,""b"""', "1.5"]


def test_a_bar_has_a_cell_for_each_unit_or_is_scaled_without_losing_a_part():
    assert bar(Occupancy(2, 1, 1, 3, 1), 8).plain == "##=r...x"
    assert bar(Occupancy(1, 1, 1, 252, 1), 256).plain == "#=r............x"


@pytest.mark.parametrize(
    ("occupancy", "drawn"),
    [
        (Occupancy(idle=8, lost=1), "=======x"),
        (Occupancy(running=6, idle=2, lost=3), "#####xxx"),
        (Occupancy(raw=8, lost=1), "rrrrrrrx"),
        (Occupancy(idle=8, raw=1), "=======r"),
    ],
)
def test_a_unit_that_is_both_promised_and_gone_has_one_cell(occupancy, drawn):
    assert bar(occupancy, 8).plain == drawn
