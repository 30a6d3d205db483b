"""What a report is given."""

from datetime import datetime
from typing import NamedTuple

from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config


class ReportContext(NamedTuple):
    view: View
    config: Config
    now: datetime
