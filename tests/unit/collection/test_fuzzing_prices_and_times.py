"""A mistyped entry gets a clear error, or a value that means the same to the binder and to kubectl gpu."""

import re
from argparse import ArgumentTypeError
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

from ansible_collections.gpuhold.k8s.plugins.module_utils import typed_times
from ansible_collections.gpuhold.k8s.plugins.module_utils.catalog_prices import price

from gpuhold.api.lifetimes import parse_duration
from gpuhold.api.usage import cost_of
from gpuhold.cli import times
from lab.typos import accepted

RECORDS_CRD = Path(__file__).parents[3] / "roles/binder/files/crds/gpuusagerecords.yaml"
CENTURY = timedelta(days=36500)


def test_a_price_keeps_its_digits_and_fits_a_usage_record():
    def per_hour(text):
        return price({"currency": "EUR", "per_hour": text})["perHour"]

    (pattern,) = re.findall(r"pattern: ['\"]?(\^\[0-9\]\{1,12\}.*\$)", RECORDS_CRD.read_text())
    for typed, stored in accepted(per_hour, ValueError, ["2.49", "2,49", "1200", "0.00001"]):
        assert re.fullmatch(pattern, stored), typed
        assert cost_of(3600, stored) == Decimal(typed.replace(",", ".")), typed


def test_a_duration():
    for typed, stored in accepted(typed_times.duration, ValueError, ["90s", "1,5 H", "1d 12h", "2 weeks", "1h30M"]):
        meant = parse_duration(stored)
        assert min(typed_times.seconds_of(stored), CENTURY.total_seconds()) == meant.total_seconds(), typed
        with suppress(ArgumentTypeError):
            assert times.duration(typed) == meant, typed


def test_a_time():
    texts = ["2030-01-31", "2030-12-31T23:59:59.5Z", "2028/2/29 8:00 +01:00", "9999-12-31 18:00-0530", "0001-01-01"]
    texts.append("2030-01-31 18:00 +01:99")
    for typed, instant in accepted(typed_times.moment, ValueError, texts):
        assert times.moment(typed).replace(microsecond=0) == instant, typed
