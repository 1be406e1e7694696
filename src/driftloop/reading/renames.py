"""The names that a schema's fields go by. One that is renamed keeps its first name."""

from collections.abc import Mapping, Sequence
from dataclasses import fields

from driftloop.reading.config import EventMapping
from driftloop.reading.schemas import KnownSchemas


class FieldNames:
    """For one topic's values or keys, which `scope` names."""

    def __init__(self, known: KnownSchemas, scope: str, mapping: EventMapping) -> None:
        self._known, self._scope = known, scope
        settings = [getattr(mapping, each.name) for each in fields(mapping)]
        listed = [each if isinstance(each, tuple | dict) else [each] for each in settings]
        self._in_settings = {step for each in listed for p in each for step in str(p).split(".")}

    def of(self, kinds: Sequence[str], others: Mapping[str, Sequence[str]]) -> list[str]:
        """The names for a record type's fields, in order.

        Args:
            kinds: The type's name, and its aliases.
            others: What else tells each field: its aliases, or `#` and its number.
        """
        keys = [f"{self._scope} {kind}" for kind in kinds]
        key = next(filter(self._known.memory.__contains__, keys), keys[0])
        firsts = self._first_names(self._known.memory.get(key, {}), others)
        self._known.remember(key, firsts)
        shown = [self._shown(firsts[name], firsts) for name in others]
        pairs = zip(others, shown, strict=True)
        # A former name may have been given to another field since.
        return [own if shown.count(each) > 1 else each for own, each in pairs]

    def _first_names(
        self, known: Mapping[str, str], others: Mapping[str, Sequence[str]]
    ) -> dict[str, str]:
        """For every name and number so far, the name that its field was first met by."""
        firsts = dict(known)
        # A name that is still in use was not replaced, whatever has become of its number.
        taken = {firsts.get(name, name) for name in others}
        learned = {step for name in self._known.features for step in name.split(".")}
        for name, aliases in others.items():
            former = [firsts[each] for each in aliases if each in firsts]
            former += [each for each in aliases if each in learned and name not in learned]
            first = firsts.setdefault(name, next((n for n in former if n not in taken), name))
            taken.add(first)
            for each in aliases:
                firsts.setdefault(each, first)
        return firsts

    def _shown(self, first: str, firsts: Mapping[str, str]) -> str:
        """Settings that use another of a field's names must still apply to it."""
        used = (name for name in sorted(self._in_settings) if firsts.get(name) == first)
        return first if first in self._in_settings else next(used, first)
