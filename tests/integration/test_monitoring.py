"""The rendered alerts under promtool, and the rendered dashboard on a real Prometheus that scrapes a real binder."""

import json
import math
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from lab import objects
from lab.ansible import CHECKOUT, Ansible
from lab.api import ApiError
from lab.binder import NAMESPACE
from lab.fleet import Fleet
from lab.paper_cluster import stamp
from lab.prometheus import Prometheus, promtool
from lab.waiting import eventually

pytestmark = pytest.mark.usefixtures("needs_prometheus")

CASES = Path(__file__).with_name("alert_cases.yml")
DASHBOARD = json.loads((CHECKOUT / "roles/binder/files/dashboard.json").read_text())
METRIC = re.compile(r"\b(?:gpuhold|cozystack_gpu)_\w+")


@pytest.fixture(scope="module")
def rendered(lab_folder):
    """By kind."""
    offline = Ansible(lab_folder / "offline")
    variables = {
        "binder_image": "example.com/gpuhold:1",
        "binder_monitoring": "always",
        "binder_long_wait_seconds": 600,
        "binder_dashboard_labels": {"grafana_dashboard": 1, "ours": True},
    }
    offline.playbook("gpuhold.k8s.render", variables=variables)
    found = yaml.safe_load_all((offline.folder / "gpuhold-manifests/2-binder.yaml").read_text())
    return {each["kind"]: each for each in found}


@pytest.fixture(scope="module")
def rules(rendered, lab_folder):
    path = lab_folder / "rules.yml"
    path.write_text(yaml.safe_dump(rendered["PrometheusRule"]["spec"]))
    return path


@pytest.fixture(scope="module")
def prometheus(lab_folder, rules, binder, api):
    """On a cluster with a tenant who holds, books, waits, is refused and pays, and with a dead card and agent."""
    with Prometheus(lab_folder, binder.metrics_port, rules) as server:
        fleet = Fleet(api, "ml", {"a": 4, "b": 2}, price={"currency": "EUR", "perHour": "2.50"})
        budget = objects.gpu_budget("ml", {"total": 8}, {"kubernetes.io/metadata.name": "ml"})
        api.create(budget | {"spec": budget["spec"] | {"gpuHours": {"limit": 100}, "maxAdvance": "30d"}})
        fleet.order("held", 4)
        fleet.wait("held", "Bound")
        start = stamp(datetime.now(UTC) + timedelta(days=7))
        api.create(objects.gpu_reservation("later", "ml", 2, namespace="ml", startAt=start, duration="1d"))
        api.wait_for_phase("GPUReservation", "later", "Scheduled", "ml")
        fleet.serve("b", 1)
        heartbeat = {"renewTime": "2020-01-01T00:00:00Z", "durationSeconds": 900}
        api.patch_status("GPUNode", fleet.node("a"), {"heartbeat": heartbeat})
        fleet.add_node("c", 1)

        # Counters show only what happens after the first scrape.
        server.wait_for_scrape()
        fleet.order("small")
        fleet.wait("small", "Bound")
        with pytest.raises(ApiError, match="Budget"):
            api.create(objects.gpu_claim("refused", "ml", 4, namespace="ml"))
        fleet.order("queued", 4)
        yield server


def alerts(rendered):
    return [rule for group in rendered["PrometheusRule"]["spec"]["groups"] for rule in group["rules"]]


def test_each_alert_fires_when_it_should_and_not_otherwise(rendered, rules):
    done = promtool("test", "rules", shutil.copy(CASES, rules.parent))
    assert done.returncode == 0, done.stdout
    checks = [each for case in yaml.safe_load(CASES.read_text())["tests"] for each in case["alert_rule_test"]]
    tested = {(each["alertname"], "exp_alerts" in each) for each in checks}
    assert tested == {(rule["alert"], fires) for rule in alerts(rendered) for fires in (True, False)}


def test_the_config_map_has_the_dashboard_and_labels_that_are_text(rendered):
    config_map = rendered["ConfigMap"]
    assert json.loads(config_map["data"]["gpuhold.json"]) == DASHBOARD
    assert config_map["metadata"]["labels"].items() >= {"grafana_dashboard": "1", "ours": "true"}.items()


def test_install_makes_it_for_the_sidecar(installed, api):
    (config_map,) = api.list("ConfigMap", NAMESPACE, labels="grafana_dashboard=1")
    assert json.loads(config_map["data"]["gpuhold.json"]) == DASHBOARD


@pytest.mark.parametrize("chosen", [".*", "ml"])
def test_each_query_of_the_dashboard_returns_numbers_with_the_labels_of_its_legend(prometheus, chosen):
    def all_answer():
        for target in (each for panel in DASHBOARD["panels"] for each in panel.get("targets", ())):
            found = prometheus.query(target["expr"].replace("$class", chosen))
            assert found, target["expr"]
            assert all(math.isfinite(value) for _, value in found), target["expr"]
            # Only a budget that namespaces share has no namespace.
            legend = set(
                re.findall(r"{{(\w+)}}", target["legendFormat"].replace("{{budget}} {{namespace}}", "{{budget}}"))
            )
            assert all(labels.keys() >= legend for labels, _ in found), target["expr"]
        return True

    eventually(all_answer)
    (variable,) = (each for each in DASHBOARD["templating"]["list"] if each["type"] == "query")
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert [labels[label] for labels, _ in prometheus.query(metric)] == ["ml"]


def test_the_alerts_read_metrics_that_exist_and_notice_the_troubles(rendered, prometheus):
    def raised():
        return {labels["alertname"] for labels, _ in prometheus.query("ALERTS")}

    for name in METRIC.findall(str([rule["expr"] for rule in alerts(rendered)])):
        eventually(lambda name=name: prometheus.query(name))
    eventually(lambda: raised() == {"GPUHoldMissingUnits", "GPUHoldSilentAgents", "GPUHoldBookingAtRisk"})


def test_the_page_passes_the_linter_and_the_manual_has_all_of_it(rendered, prometheus, binder):
    page, manual = binder.metrics(), (CHECKOUT / "docs/monitoring.md").read_text()
    done = promtool("check", "metrics", stdin=page)
    assert done.returncode == 0, done.stdout
    served = {name for name in re.findall(r"^# TYPE (\w+)", page, re.MULTILINE) if METRIC.match(name)}
    assert set(METRIC.findall(manual)) == {name for name in served if not name.endswith("_created")}
    assert set(re.findall(r"GPUHold\w+", manual)) == {rule["alert"] for rule in alerts(rendered)}
