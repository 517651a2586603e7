"""Durations in settings, and the expiry of messages."""

from datetime import UTC, datetime

import pytest

from topology.durations import parse_seconds
from topology.model.retention import Retention
from topology.units import SECOND, as_datetime


@pytest.mark.parametrize(("text", "seconds"), [("30", 30), ("0.5", 0.5), ("PT2M", 120), ("P1D", 86_400)])
def test_a_time_out_is_a_duration_or_a_number_of_seconds(text, seconds):
    assert parse_seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "P", "30d", "-P1D", "PT0S", "P1001Y", f"P{'9' * 40}Y"])
def test_a_retention_is_positive_and_at_most_a_thousand_years(text):
    with pytest.raises(ValueError):
        Retention.parse(text)


def test_a_month_after_a_day_that_it_lacks_is_its_last_day():
    time = int(datetime(2024, 1, 31, 12, tzinfo=UTC).timestamp()) * SECOND
    assert as_datetime(Retention.parse("P1MT1H").expiry(time)) == datetime(2024, 2, 29, 13, tzinfo=UTC)
