"""Where things are in users' events. Importing this loads nothing heavy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from driftloop.errors import SettingsError

if TYPE_CHECKING:
    from driftloop.encoding.columns import Label

KAFKA_KEY = "@key"
WHOLE_EVENT = "."


@dataclass(frozen=True)
class EventMapping:
    """Where things are in users' own JSON. Fields are dotted paths, such as `card.country`.

    Attributes:
        id_field: An event's id; `"@key"` takes the Kafka key.
        label_field: An event's own label, if it has one.
        features_field: The object that holds the features; `"."` is the whole event. Unset, it
            is `features`, or else the whole event if an id, label, `use` or `ignore` is mapped.
        use: The only features to use. A path covers all that is beneath it.
        ignore: Features to leave out, likewise. The id and the label are always left out.
        nominal: Features that are categories although they are numbers.
        numeric: Features that are numbers although they come as strings.
        label_id_field: The id in a label record, or `"@key"`. Unset, it is `id_field`.
        label_value_field: The label in a label record. Unset, it is `label_field`.
        label_constant: The label that every label record stands for, as with chargebacks.
    """

    id_field: str = "id"
    label_field: str = "label"
    features_field: str | None = None
    use: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    nominal: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    label_id_field: str | None = None
    label_value_field: str | None = None
    label_constant: Label | None = None

    def __post_init__(self) -> None:
        for name in ("use", "ignore", "nominal", "numeric"):
            paths = getattr(self, name)
            object.__setattr__(self, name, (paths,) if isinstance(paths, str) else tuple(paths))
        for name, value in vars(self).items():
            if value == "":
                raise SettingsError(f"{name} is empty. Give it a value, or leave it out.")
        if both := sorted(set(self.nominal) & set(self.numeric)):
            raise SettingsError(f"{both[0]!r} is in both nominal and numeric. Choose one.")
        if self.label_constant is not None and self.label_value_field is not None:
            raise SettingsError("Set label_constant or label_value_field, not both.")
