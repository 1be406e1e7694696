"""Records that are Arrow IPC streams. Importing this loads nothing heavy."""

# Every message of a stream starts so, and neither JSON nor a registry's frame can.
STREAM_START = b"\xff\xff\xff\xff"
FILE_START = b"ARROW1"
# Stands for a record that is unpacked only when its turn comes, since it may grow a thousandfold.
ARROW = object()


def is_arrow(value: bytes | None) -> bool:
    return value is not None and value.startswith((STREAM_START, FILE_START))
