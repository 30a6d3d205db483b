import pytest
from ansible_collections.gpuhold.k8s.plugins.plugin_utils.summary import Standing, summary

CARD = {"model": "A10", "function": "pf"}
REPORTS = {"a": {"devices": [CARD, CARD | {"function": "vf"}]}}
CLASSES = [{"metadata": {"name": "a10"}}]


def test_virtual_functions_are_not_cards():
    assert "Cards:    1 (1 A10)" in summary(Standing("site", reports=REPORTS))


def test_a_large_fleet_with_many_warnings_takes_no_more_room():
    reports = {f"gpu-{n}": {"devices": [{"model": f"M{n}"}], "degraded": [{}]} for n in range(300)}
    classes = [{"metadata": {"name": f"class-{n}"}} for n in range(50)]
    warnings = [f"Warning {n} " + "goes on " * 30 for n in range(20)]
    lines = summary(Standing("site", reports=reports, classes=classes, warnings=warnings))
    assert len(lines) <= 8
    assert max(map(len, lines)) <= 70
    assert lines[0].startswith("Nodes:    300 (gpu-0, ")
    assert lines[3].startswith("Warnings: Cards are missing on gpu-0")
    assert lines[-2].endswith("and 18 more above")


@pytest.mark.parametrize(
    ("standing", "command"),
    [
        (Standing("install"), "gpuhold.k8s.onboard"),
        (Standing("onboard", reports=REPORTS), "gpuhold.k8s.catalog"),
        (Standing("site", reports=REPORTS, classes=CLASSES), "kubectl gpu classes"),
        (Standing("site", reports=REPORTS), "kubectl gpu doctor"),
        (Standing("site", checked=True), "without --check"),
        (Standing("site", reports=REPORTS, classes=CLASSES, failed_hosts=["b"]), "run this again"),
    ],
)
def test_the_next_command_follows_from_what_is_missing(standing, command):
    assert summary(standing)[-1].endswith(command)
