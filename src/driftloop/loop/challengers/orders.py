"""The order to promote a model. It comes on the routed topic, so its place is journalled."""

import orjson

_START = b'{"promote":'


def order_to_promote(name: str, by: str = "command") -> bytes:
    return bytes(memoryview(orjson.dumps({"promote": name, "by": by})))


def read_order(value: bytes | None) -> tuple[str, str] | None:
    """The model's name and who chose it, if the record is such an order."""
    if not (value and value.startswith(_START)):
        return None
    try:
        fields = orjson.loads(value)
    except orjson.JSONDecodeError:
        return None
    return str(fields["promote"])[:200], "auto" if fields.get("by") == "auto" else "command"
