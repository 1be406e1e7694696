"""Types that a value can fail to fit, and how a guess of one is put on trial."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from driftloop.encoding.times import is_time
from driftloop.encoding.types.base import FRESH, Cells, Feature, Room, require
from driftloop.encoding.values import MAX_TEXT, Infinite, is_number_text, is_quantity, read_category
from driftloop.errors import InvalidValue

TRIAL_VALUES = 16
# Trials get rarer as the misfits mount, but never rarer than one in this many.
_LONGEST_PAUSE = 1024


def about_misfits(name: str, kind: str, count: int) -> str:
    return (
        f"Feature {name!r} is taken for {kind}. {count:,} of its values did not fit, and were read "
        "as missing. If they are codes, declare it nominal."
    )


class Strict(Feature):
    """A number or a time. What does not fit is refused if that was declared, and else is missing.

    A misfit puts a guess on trial for the next few values, which are all fresh. The guess gives
    way if most of them are misfits, and not all the same one: that would only be a word for a gap.
    """

    saved: ClassVar[dict[str, Any]] = {"misfits": int, "next_trial": int, "trial": list}

    def __init__(self, name: str, guessed: bool = False) -> None:
        super().__init__(name, guessed)
        self.misfits = self.next_trial = 0
        # The text of each misfit in the trial so far, and "" for each value that fitted.
        self.trial: list[str] = []
        self._belied = False

    def _read(self, value: Any) -> Cells:
        raise NotImplementedError

    def fits(self, value: Any) -> bool:
        try:
            self._read(value)
        except InvalidValue:
            return False
        return True

    def cells(self, value: Any) -> Cells:
        try:
            cells, fresh = self._read(value)
        except InvalidValue as error:
            if not self.guessed or isinstance(error, Infinite):
                raise
            # What no type could hold is refused all the same.
            read_category(value, self.name)
            return FRESH
        return cells, fresh or bool(self.trial and cells)

    def admit(self, value: Any, room: Room) -> Feature | None:
        was_on_trial, self._belied = bool(self.trial), False
        misfit = "" if self.fits(value) else read_category(value, self.name)
        self.misfits += bool(misfit)
        if was_on_trial or (misfit and self.misfits >= self.next_trial):
            self.trial.append(misfit)
            misfits = list(filter(None, self.trial))
            self._belied = 2 * len(misfits) > TRIAL_VALUES and len({*misfits}) > 1
            if self._belied or len(self.trial) == TRIAL_VALUES:
                self.trial, self.next_trial = [], self.misfits + min(self.misfits, _LONGEST_PAUSE)
        return self if was_on_trial != bool(self.trial) or not self.columns else None

    def rival(self, value: Any) -> str | None:
        if not self._belied:
            return None
        if is_time(value):
            return "time"
        return "numeric" if is_quantity(value) or is_number_text(value) else "nominal"

    def set_declared(self) -> None:
        self.guessed, self.trial, self.misfits = False, [], 0

    def warnings(self) -> Iterator[str]:
        if self.misfits:
            yield about_misfits(self.name, self.kind, self.misfits)

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        require(len(self.trial) < TRIAL_VALUES and min(self.misfits, self.next_trial) >= 0)
        require(all(isinstance(text, str) and len(text) <= MAX_TEXT for text in self.trial))
