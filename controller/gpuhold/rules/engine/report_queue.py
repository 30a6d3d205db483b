"""The reports that are due. They have a queue of their own, so that they never delay a claim or a pod."""

from collections import OrderedDict
from collections.abc import Callable
from datetime import datetime

from gpuhold.api.kinds import Kind
from gpuhold.api.meta import ObjectRef
from gpuhold.rules.cache.errors import Activity, Errors
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.engine.in_flight import InFlight
from gpuhold.rules.engine.timers import Timers
from gpuhold.rules.output.writes import Write
from gpuhold.rules.reports.by_kind import REPORTS
from gpuhold.rules.reports.context import ReportContext


class ReportQueue:
    def __init__(
        self, view: View, config: Config, in_flight: InFlight, timers: Timers[ObjectRef], errors: Errors
    ) -> None:
        self._view = view
        self._config = config
        self._in_flight = in_flight
        self._timers = timers
        self._errors = errors
        # A plain dict gets slower with each first key that is taken out.
        self._due: dict[Kind, OrderedDict[str, None]] = {kind: OrderedDict() for kind in REPORTS}

    @property
    def has_work(self) -> bool:
        return any(self._due.values())

    def push(self, ref: ObjectRef) -> None:
        self._due[ref.kind][ref.key] = None

    def next_write(self, now: datetime, time_is_up: Callable[[], bool] = lambda: False) -> Write | None:
        context = ReportContext(self._view, self._config, now)
        while ref := self._pop():
            try:
                if write := self._plan(context, ref):
                    return write
            except Exception as error:
                self._errors.add(Activity.REPORT, ref.key, error)
            if time_is_up():
                break
        return None

    def _plan(self, context: ReportContext, ref: ObjectRef) -> Write | None:
        report = REPORTS[ref.kind]
        if report.interval and not self._in_flight.is_writable(ref):
            self._in_flight.revisit_when_writable(ref, ref)
            return None
        for write in report.plan(context, ref.key):
            if isinstance(write, datetime):
                self._timers.set(ref, write)
                continue
            if not self._in_flight.is_writable(write.ref):
                self._in_flight.revisit_when_writable(write.ref, ref)
                continue
            self._in_flight.add(write, ref, context.now)
            if write.is_report and report.interval:
                self._in_flight.pause(ref, context.now + report.interval)
            return write
        return None

    def _pop(self) -> ObjectRef | None:
        for kind, keys in self._due.items():
            if keys:
                return ObjectRef(kind, keys.popitem(last=False)[0])
        return None
