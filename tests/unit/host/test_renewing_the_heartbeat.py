from datetime import UTC, datetime, timedelta

import pytest

from gpuhold_host.heartbeat import renewal

NOW, INTERVAL = datetime(2030, 1, 1, tzinfo=UTC), timedelta(seconds=30)


@pytest.mark.parametrize(("minutes", "is_renewed"), [(0, False), (9, False), (10, True), (-1, False), (-60, True)])
def test_it_is_renewed_after_ten_minutes_or_when_the_clock_was_set_back(minutes, is_renewed):
    stored = renewal(None, NOW, INTERVAL)
    assert stored == {"renewTime": "2030-01-01T00:00:00Z", "durationSeconds": 900}
    assert bool(renewal(stored, NOW + timedelta(minutes=minutes), INTERVAL)) is is_renewed


def test_an_agent_that_syncs_rarely_says_so_at_once():
    assert renewal(renewal(None, NOW, INTERVAL), NOW, timedelta(hours=1))["durationSeconds"] == 600 + 3 * 3600
