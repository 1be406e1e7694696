"""Taking a snapshot's loop through the journal after it, without publishing anything again."""

import time
from collections.abc import Callable

from driftloop.errors import ClusterError
from driftloop.loop import Loop
from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.inputs import InputReader, Record
from driftloop.streaming.kafka.reader import Source, TopicReader, name_of, objects
from driftloop.streaming.kafka.topics import Topics
from driftloop.streaming.runtime.pulse import Pulse
from driftloop.streaming.state.journal import Entry, Span

# A dead worker's open transaction hides what follows it until the broker has aborted it.
ABORT_SECONDS = 30.0


class JournalReplay:
    """The same code repeats itself exactly. Other code may want other labels than were asked for,
    and is then held to the requests that were published, so that their answers still join.
    """

    def __init__(
        self, settings: Settings, catalog: Catalog, entries: list[Entry], pulse: Pulse
    ) -> None:
        self.losses: list[str] = []
        self._settings, self._catalog, self._entries, self._pulse = (
            settings,
            catalog,
            entries,
            pulse,
        )
        self._starts: dict[Source, int] = {}
        self._ends: dict[Source, int] = {}
        for span in (step for entry in entries for step in entry.steps if isinstance(step, Span)):
            if (source := (span.topic, span.partition)) not in self._starts:
                self._ends[source] = end = catalog.end(source)
                self._starts[source] = min(max(span.start, catalog.start(source)), end)

    def by_same_code(self, loop: Loop) -> Loop:
        loop.muted = True
        self._play(loop, Span.apply)
        loop.muted = False
        last, reached = self._entries[-1], (loop.rows, loop.model_version, loop.requests)
        if reached != last[2:] and not self.losses:
            self.losses.append(
                f"the journal's replay ends at (rows, labels, requests) = {reached}, not "
                f"{last[2:]}, so its input is no longer what was read"
            )
        return loop

    def by_other_code(self, restore: Callable[[], Loop], since: float) -> Loop:
        loop = restore()
        published = self._published_requests(loop, since)
        if self._play(loop, Span.apply) == published.keys():
            return loop

        def apply_and_impose(span: Span, loop: Loop, records: list[Record]) -> None:
            # In pieces, so that no row leaves the window before its request is opened.
            arrays = any((record.value or b"").startswith(b"[") for record in records)
            size = 1 if arrays else loop.config.policy.window
            for start in range(0, len(records), size):
                span.apply(loop, records[start : start + size])
                loop.impose(published)

        loop = restore()
        loop.muted = True
        loop.impose(published)
        with loop.not_asking():
            self._play(loop, apply_and_impose)
        loop.muted = False
        return loop

    def _play(self, loop: Loop, apply: Callable[[Span, Loop, list[Record]], None]) -> set[str]:
        """Returns the ids that the loop asked about, unless it is muted."""
        asked, group = set[str](), self._settings.learner_group
        with InputReader(self._settings, group, self._starts, brief=True) as reader:
            for entry in self._entries:
                self._pulse.check_owned()
                for step in entry.steps:
                    if not isinstance(step, Span):
                        loop.tick(*step)
                    elif records := self._records(reader, step):
                        apply(step, loop, records)
                asked.update(
                    str(r["id"]) for each in loop.drain().requests for r in objects(each[1])
                )
                self._pulse.beat()
        return asked

    def _records(self, reader: InputReader, span: Span) -> list[Record]:
        source = span.topic, span.partition
        records = reader.take_before(source, span.end) if span.end <= self._ends[source] else []
        loss = f"records of {name_of(source)} that the journal names have expired or been deleted"
        if len(records) != span.records and loss not in self.losses:
            self.losses.append(loss)
        return records

    def _published_requests(self, loop: Loop, since: float) -> dict[str, str]:
        """The reason of each request that this loop published, by its id."""
        topic, catalog = Topics.of(self._settings).requests, self._catalog
        deadline = time.monotonic() + ABORT_SECONDS
        for source in [(topic, each) for each in range(catalog.partition_count(topic))]:
            end = catalog.end(source, stable=False)
            while catalog.end(source) < end:
                if time.monotonic() > deadline:
                    raise ClusterError(f"An open transaction holds up {name_of(source)}")
                time.sleep(0.2)
        with TopicReader(self._settings, [topic], since=since) as reader:
            return {
                str(request["id"]): request["reason"]
                for message in reader.until_end()
                for request in objects(message.value())
                if request.get("learner") == loop.config.name
                and request.get("partition") == loop.partition
            }
