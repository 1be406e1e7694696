"""Card payments with rare fraud, whose patterns change and whose chargebacks come weeks late."""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftloop.encoding.columns import Categories, Column
from driftloop.errors import SettingsError
from driftloop.sources.base import Batch, Batches, Source, categories
from driftloop.sources.synthetic.concepts import Floats, Indices
from driftloop.sources.synthetic.generators import read_options

DEFAULTS = {
    "days": 180,
    "rows": 90_000,
    "fraud": 0.02,
    "cards": 2000,
    "merchants": 500,
    "lifetime": 90,
    "soonest": 7,
    "latest": 30,
}
_START = np.datetime64("2025-01-01T00:00:00", "ms")
_DAY_MS, _HOUR_MS = 86_400_000, 3_600_000
_MOST_ROWS_A_DAY = 1_000_000
# This share of the fraud follows no scheme, so no learner can find it.
_UNMARKED = 0.1
# A stolen card makes about so many payments, within so many hours.
_SPREE, _SPREE_HOURS = 5, 3

_COUNTRIES = ("US", "GB", "DE", "FR", "CA", "ES", "IT", "NL", "AU", "SE", "JP", "BR", "NZ", "PL")
_NAMES = ("Alder", "Birch", "Cedar", "Delta", "Ember", "Fjord", "Grove", "Harbour", "Iris", "Juno")
_TRADES = ("Books", "Cafe", "Games", "Grocer", "Pharmacy", "Sports", "Tech", "Travel")
_GOODS = ["weekly shop", "lunch order", "monthly subscription", "train tickets", "new shoes"]
_GOODS += ["concert tickets", "hotel booking", "gift cards", "spare phone", "game credits"]
_HANDLING = ["paid at the till", "standard delivery", "collect in store", "leave with a neighbour"]
_HANDLING += ["express delivery", "send to a new address", "send by email"]
_NOTES = [f"{goods}, {handling}" for goods in _GOODS for handling in _HANDLING]
# How busy each hour of the day is.
_HOURS = np.array([2, 1, 1, 1, 1, 2, 3, 5, 7, 8, 8, 9, 10, 9, 8, 8, 8, 9, 10, 9, 8, 6, 4, 3])


class _Day(NamedTuple):
    """One day's payments, a column each. Times are milliseconds from the start."""

    time: NDArray[np.int64]
    card: Indices
    amount: Floats
    merchant: Indices
    country: Indices
    note: Indices
    fraud: NDArray[np.bool_]
    chargeback_time: NDArray[np.int64]


class Payments(Source):
    """As a source, each payment has its label, `fraud` or `ok`, and no id.

    `events` and `chargebacks` give the same payments as a company's two topics would hold them.

    >>> payments = Payments("days=30,rows=3000", seed=1)
    >>> list(next(payments.events()))
    ['id', 'time', 'card', 'amount', 'merchant', 'country', 'note']
    >>> list(next(payments.chargebacks()))
    ['payment_id', 'time']
    """

    def __init__(self, options: str = "", rows: int | None = None, seed: int = 0) -> None:
        self._options = chosen = read_options("payments", DEFAULTS, options)
        if chosen["soonest"] > chosen["latest"]:
            raise SettingsError("payments: soonest is after latest. Both are a chargeback's days.")
        if chosen["rows"] > _MOST_ROWS_A_DAY * chosen["days"]:
            raise SettingsError(f"payments: a day holds {_MOST_ROWS_A_DAY:,} rows. Raise days.")
        super().__init__(f"payments:{options}" if options else "payments", rows, chosen["rows"])
        self._seed = seed % 2**64
        self._merchants = [
            f"{_NAMES[n % len(_NAMES)]} {_TRADES[n // len(_NAMES) % len(_TRADES)]} {n + 1}"
            for n in range(chosen["merchants"])
        ]
        # What each card usually spends, as a logarithm.
        self._habits = np.random.default_rng([self._seed, 5]).normal(3.4, 0.7, chosen["cards"])

    def events(self) -> Iterator[dict[str, Any]]:
        """The payments in order of time, with their ids and no labels."""
        rows = (row for batch in self.batches() for row in batch.dicts())
        return ({"id": _id(number), **row} for number, row in enumerate(rows))

    def chargebacks(self) -> Iterator[dict[str, Any]]:
        """One for each fraud, in order of their own times. The last come after the last payment."""
        waiting: list[tuple[int, int]] = []
        first, rows = 0, self.rows or 0
        for number, day in enumerate(self._days(), 1):
            for row in np.flatnonzero(day.fraud[: rows - first]):
                heapq.heappush(waiting, (int(day.chargeback_time[row]), first + int(row)))
            first += len(day.time)
            while waiting and (first >= rows or waiting[0][0] < number * _DAY_MS):
                time, payment = heapq.heappop(waiting)
                yield {"payment_id": _id(payment), "time": _iso(np.array([time]))[0]}
            if first >= rows:
                return

    def _read(self) -> Batches:
        for day in self._days():
            features: dict[str, Column] = {
                "time": categories(_iso(day.time)),
                "card": categories(f"card-{number + 1:05}" for number in day.card),
                "amount": day.amount,
                "merchant": categories(self._merchants[number] for number in day.merchant),
                "country": categories(_COUNTRIES[number] for number in day.country),
                "note": categories(_NOTES[number] for number in day.note),
            }
            yield Batch(features, Categories(day.fraud.astype(np.int32), ["ok", "fraud"]))

    def _days(self) -> Iterator[_Day]:
        rows, days = self._options["rows"], self._options["days"]
        for number in range(days):
            random = np.random.default_rng([self._seed, 0, number])
            day = self._ordinary(random, rows * (number + 1) // days - rows * number // days)
            self._add_schemes(day, number, random)
            day.time[:] += number * _DAY_MS
            day.chargeback_time[:] += day.time
            order = np.argsort(day.time, kind="stable")
            yield _Day._make(column[order] for column in day)

    def _ordinary(self, random: np.random.Generator, rows: int) -> _Day:
        hours = random.choice(24, rows, p=_HOURS / _HOURS.sum())
        soonest, latest = self._options["soonest"] * _DAY_MS, self._options["latest"] * _DAY_MS
        cards = random.integers(len(self._habits), size=rows)
        return _Day(
            time=hours * _HOUR_MS + random.integers(_HOUR_MS, size=rows),
            card=cards,
            amount=(1 + random.lognormal(self._habits[cards], 0.55)).round(2),
            merchant=_popular(random, len(self._merchants), rows),
            country=_popular(random, len(_COUNTRIES), rows),
            note=_popular(random, len(_GOODS), rows) * len(_HANDLING)
            + _popular(random, len(_HANDLING), rows),
            fraud=random.random(rows) < self._options["fraud"],
            chargeback_time=random.integers(soonest, max(latest, soonest + 1), rows),
        )

    def _add_schemes(self, day: _Day, number: int, random: np.random.Generator) -> None:
        """Four schemes run at once. In turn, each of the first three moves on to new victims."""
        marked = np.flatnonzero(day.fraud & (random.random(len(day.fraud)) >= _UNMARKED))
        schemes, lifetime = random.integers(4, size=len(marked)), self._options["lifetime"]
        for scheme in range(3):
            rows = marked[schemes == scheme]
            wave = (number + scheme * lifetime // 3) // lifetime
            plan = np.random.default_rng([self._seed, 1 + scheme, wave])
            if scheme == 0:
                # A few small merchants are compromised.
                shops = plan.integers(len(self._merchants) // 2, len(self._merchants), 3)
                day.merchant[rows] = random.choice(shops, len(rows))
            elif scheme == 1:
                # Goods that are easy to sell on are bought from one country.
                day.country[rows] = plan.integers(len(_COUNTRIES) // 2, len(_COUNTRIES))
                day.amount[rows] = random.lognormal(6, 0.4, len(rows)).round(2)
            else:
                # A script tries cards with small sums at night, always with the same order.
                day.note[rows] = plan.integers(len(_NOTES) // 2, len(_NOTES))
                day.amount[rows] = random.uniform(1, 8, len(rows)).round(2)
                day.time[rows] = random.integers(5 * _HOUR_MS, size=len(rows))
        self._steal_cards(day, marked[schemes == 3], random)

    def _steal_cards(self, day: _Day, rows: Indices, random: np.random.Generator) -> None:
        """No one payment stands out, but they come quickly and are large for their card."""
        for start in range(0, len(rows), _SPREE):
            spree = rows[start : start + _SPREE]
            card, begins = day.card[spree[0]], random.integers((24 - _SPREE_HOURS) * _HOUR_MS)
            day.card[spree] = card
            day.time[spree] = begins + random.integers(_SPREE_HOURS * _HOUR_MS, size=len(spree))
            day.amount[spree] = random.lognormal(self._habits[card] + 1.5, 0.3, len(spree)).round(2)


def _popular(random: np.random.Generator, choices: int, rows: int) -> Indices:
    """Choices by Zipf's law: the second is half as common as the first, and so on."""
    weights = 1 / np.arange(1, choices + 1)
    return random.choice(choices, rows, p=weights / weights.sum())


def _id(number: int) -> str:
    return f"pay-{number:07}"


def _iso(milliseconds: NDArray[np.int64]) -> list[str]:
    moments = _START + milliseconds.astype("timedelta64[ms]")
    texts: list[str] = np.datetime_as_string(moments, timezone="UTC").tolist()
    return texts
