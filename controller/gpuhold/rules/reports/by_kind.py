"""The reports, most urgent first. To add one, write it in a file of this folder and list it in REPORTS."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from gpuhold.api import kinds
from gpuhold.rules.output.writes import Write
from gpuhold.rules.reports.accounts import ACCOUNT_INTERVAL, report_account
from gpuhold.rules.reports.budgets import report_budget
from gpuhold.rules.reports.classes import report_class
from gpuhold.rules.reports.context import ReportContext
from gpuhold.rules.reports.gpu_nodes import report_gpu_node
from gpuhold.rules.reports.node_marks import report_node_marks
from gpuhold.rules.reports.pods_with_shares import delete_pod_without_room
from gpuhold.rules.reports.refused_vms import WAKE_INTERVAL, wake_refused_vm
from gpuhold.rules.reports.reservation_use import USE_INTERVAL, report_reservation_use
from gpuhold.rules.reports.settings import report_settings
from gpuhold.rules.reports.spot_pods import delete_spot_pod
from gpuhold.rules.reports.vanished_claims import record_vanished_claim
from gpuhold.rules.reports.workloads import report_workload


class Report(NamedTuple):
    # Takes the key under which the cache listed the object, and yields the writes that it needs, or when to ask again.
    plan: Callable[[ReportContext, str], Iterable[Write | datetime]]
    # The least time between two status writes to one object.
    interval: timedelta | None = None


# Every bind changes a class and its budgets. One write stands for all the binds in this time.
_BUSY_INTERVAL = timedelta(milliseconds=500)

REPORTS = {
    kinds.USAGE_RECORD: Report(record_vanished_claim),
    kinds.POD_WITH_SHARE: Report(delete_pod_without_room),
    kinds.SPOT_POD: Report(delete_spot_pod),
    kinds.CLASS: Report(report_class, _BUSY_INTERVAL),
    kinds.SETTINGS: Report(report_settings),
    kinds.NODE_SHARES: Report(report_node_marks),
    kinds.RESERVATION_USE: Report(report_reservation_use, USE_INTERVAL),
    kinds.REFUSED_VM: Report(wake_refused_vm, WAKE_INTERVAL),
    kinds.BUDGET: Report(report_budget, _BUSY_INTERVAL),
    kinds.ACCOUNT: Report(report_account, ACCOUNT_INTERVAL),
    kinds.GPU_NODE: Report(report_gpu_node),
    kinds.WORKLOAD: Report(report_workload),
}
