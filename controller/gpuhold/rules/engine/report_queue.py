"""The reports that are due. They have a queue of their own, so that they never delay a claim or a pod."""

from datetime import datetime

from gpuhold.api.kinds import Kind
from gpuhold.api.meta import ObjectRef
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.engine.in_flight import InFlight
from gpuhold.rules.output.writes import Write
from gpuhold.rules.reports.by_kind import REPORTS
from gpuhold.rules.reports.context import ReportContext

# Reports that find nothing to write, before the caller gets to run something else.
_LOOKS_PER_CALL = 200


class ReportQueue:
    def __init__(self, view: View, config: Config, in_flight: InFlight) -> None:
        self._view = view
        self._config = config
        self._in_flight = in_flight
        self._due: dict[Kind, dict[str, None]] = {kind: {} for kind in REPORTS}

    @property
    def has_work(self) -> bool:
        return any(self._due.values())

    def push(self, ref: ObjectRef) -> None:
        self._due[ref.kind][ref.key] = None

    def next_write(self, now: datetime) -> Write | None:
        context = ReportContext(self._view, self._config, now)
        for _ in range(_LOOKS_PER_CALL):
            ref = self._pop()
            if ref is None:
                break
            report = REPORTS[ref.kind]
            for write in report.plan(context, ref.key):
                if not self._in_flight.is_writable(write.ref):
                    self._in_flight.revisit_when_writable(write.ref, ref)
                    continue
                self._in_flight.add(write, ref)
                if write.is_report and report.interval:
                    self._in_flight.pause(ref, now + report.interval)
                return write
        return None

    def _pop(self) -> ObjectRef | None:
        for kind, keys in self._due.items():
            for key in keys:
                del keys[key]
                return ObjectRef(kind, key)
        return None
