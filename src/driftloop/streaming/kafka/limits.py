"""What a cluster lets a producer write: how large a record, and how fast."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

# Under Kafka's default limit of about 1 MiB, with room for keys and headers.
RECORD_BYTES = 900_000
SMALLEST_RECORD_BYTES = 8 << 10
THROTTLED_RECORD_BYTES = 64 << 10
_LONGEST_PAUSE_SECONDS = 20.0


@dataclass
class ProducerLimits:
    record_bytes: int = RECORD_BYTES
    was_throttled: bool = False
    _resume_at: float = 0.0

    @classmethod
    def read(cls, configs: Iterable[dict[str, str]]) -> Self:
        """From the topics' settings, where those may be read. Refusals tell the rest."""
        limits = [config.get("max.message.bytes") for config in configs]
        fitting = [int(limit) * 7 // 8 for limit in limits if limit]
        return cls(max(min([RECORD_BYTES, *fitting]), SMALLEST_RECORD_BYTES))

    def shrink(self) -> bool:
        """After a record was refused as too large. False if they can be made no smaller."""
        before = self.record_bytes
        self.record_bytes = max(before // 4, SMALLEST_RECORD_BYTES)
        return self.record_bytes < before

    def note_throttle(self, event: Any) -> None:
        """Under a quota, a broker takes a request and then ignores the client for a while."""
        seconds = min(event.throttle_time, _LONGEST_PAUSE_SECONDS)
        self._resume_at = max(self._resume_at, time.monotonic() + seconds)
        if seconds:
            self.was_throttled = True
            self.record_bytes = min(self.record_bytes, THROTTLED_RECORD_BYTES)

    def wait_out_throttle(self) -> None:
        """Between transactions, where the time does not count against their timeout."""
        if (seconds := self._resume_at - time.monotonic()) > 0:
            time.sleep(seconds)
