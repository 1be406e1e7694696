import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from driftloop.encoding.features import FeatureEncoder
from driftloop.encoding.times import epoch_seconds, is_time
from driftloop.errors import InvalidValue

MOMENT = datetime(2026, 2, 16, 14, 13, 37, 250_000, UTC)
EPOCH = 1_771_251_217.25


@pytest.mark.parametrize(
    "value",
    [
        "2026-02-16T14:13:37.25",
        "2026-02-16 14:13:37,250Z",
        "2026-02-16 14:13:37.250000000 UTC",
        "2026-02-17T03:13:37.25+13:00",
        "2026-02-16 09:13:37.25 -0500",
        "2026-02-16T15:13:37.25+01:00[Europe/Paris]",
        "2026-02-16T14:13:37.25Z[UTC][u-ca=iso8601]",
        "2026/02/16 14:13:37.25",
        "16 Feb 2026 2:13:37.25 PM",
        "Mon, 16 Feb 2026 14:13:37.25 GMT",
        "February 16, 2026 14:13:37.25",
        "16.02.26 14:13:37.25",
        "2/16/26 14:13:37.25",
        MOMENT,
        MOMENT.replace(tzinfo=None),
        MOMENT.astimezone(timezone(timedelta(hours=-8))),
        pd.Timestamp(MOMENT),
        np.datetime64("2026-02-16T14:13:37.250"),
        EPOCH,
        Decimal("1771251217.25"),
        1_771_251_217_250,
        "1771251217250",
        1_771_251_217_250_000,
        1_771_251_217_250_000_128,
    ],
    ids=repr,
)
def test_every_way_to_write_a_moment_gives_its_epoch(value):
    assert epoch_seconds(value, "at") == EPOCH


def test_a_date_is_its_midnight():
    assert epoch_seconds(date(1970, 1, 3), "at") == epoch_seconds("1970-01-03", "at") == 172_800


@pytest.mark.parametrize(
    "value", [None, "", "n/a", math.nan, pd.NaT, np.datetime64("NaT")], ids=repr
)
def test_a_blank_is_missing(value):
    assert math.isnan(epoch_seconds(value, "at"))


@pytest.mark.parametrize(
    "value",
    ["03/04/2026", "2026-02-30", "noon", True, math.inf, 10**30, 1e20, -9e10, [1]],
    ids=repr,
)
def test_what_is_no_time_is_refused_with_its_field(value):
    with pytest.raises(InvalidValue, match="ISO 8601") as refusal:
        epoch_seconds(value, "at")
    assert refusal.value.field == "at"


@pytest.mark.parametrize("name", ["date", "after.paid_on", "bookingDate", "DAY", "date_of_birth"])
def test_a_small_whole_number_under_a_dates_name_is_days(name):
    assert epoch_seconds(20_513, name) == epoch_seconds("2026-03-01", name)
    assert epoch_seconds(-365, name) == epoch_seconds("1969-01-01", name)
    assert epoch_seconds(EPOCH, name) == EPOCH


@pytest.mark.parametrize("name", ["time", "updated", "date.seconds", "date_time"])
def test_under_any_other_name_it_counts_seconds(name):
    assert epoch_seconds(20_513, name) == 20_513


def test_a_year_of_two_digits_is_no_birth_in_the_future():
    assert epoch_seconds("07/13/66", "born") == epoch_seconds("1966-07-13", "born")
    assert epoch_seconds("07/13/31", "expires") == epoch_seconds("2031-07-13", "expires")


@pytest.mark.parametrize(
    "value", ["20260216", "2026-W07", "1234-56-78", "1.2.10", "2024.1.2", 1_771_251_217], ids=repr
)
def test_codes_and_numbers_are_not_guessed_to_be_times(value):
    assert not is_time(value)


def test_an_infinite_time_is_refused_in_a_column_as_it_is_alone():
    encoder, rows = FeatureEncoder(), [{"at": EPOCH}] * 30
    encoder.declare(times=["at"])
    list(encoder.encode_dicts(rows))
    with pytest.raises(InvalidValue, match="is a time, but its value is -inf"):
        list(encoder.encode_dicts([*rows, {"at": -math.inf}]))
