"""A worker's own loop over a history, in which labels come at their own times."""

import secrets
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import IO, Any

import numpy as np
import orjson

from driftloop.encoding.classes import ClassEncoder
from driftloop.errors import InvalidValue, SourceError
from driftloop.evaluation.inputs.history import Stint
from driftloop.evaluation.inputs.mapped import skipped
from driftloop.evaluation.result import Rejections, Result
from driftloop.evaluation.scores import Scores
from driftloop.loop import Loop
from driftloop.loop.config import LoopConfig
from driftloop.loop.timeline.merge import Input
from driftloop.storage.rows.store import RowStore


class Backlog:
    """Feed it a history's chunks in order, take its `result()`, and close it.

    No request is answered.
    """

    def __init__(
        self,
        config: LoopConfig,
        predictions: IO[bytes] | None = None,
        records: IO[bytes] | None = None,
    ) -> None:
        # A loop takes no model of a user's own without a key, though this one stores nothing.
        self.config = replace(config, signing_key=config.signing_key or secrets.token_hex())
        self._loop, self._predictions, self._records = Loop(self.config), predictions, records
        self._folder = TemporaryDirectory(prefix="driftloop-")
        self._store = RowStore(Path(self._folder.name, "rows"))
        self._loop.attach(self._store, lambda offset: ())
        self._truths, self._scores = ClassEncoder(), Scores()
        self._seconds, self._rejections = 0.0, Rejections()

    def close(self) -> None:
        self._store.close()
        self._folder.cleanup()

    def feed(self, chunk: Stint) -> None:
        inputs = Input("instances", "Row", chunk.instances), Input("labels", "Label", chunk.labels)
        began = process_time()
        self._loop.take([each for each in inputs if each.records])
        output = self._loop.drain()
        self._store.flush(0, self._loop.first_held)
        self._seconds += process_time() - began
        for message in output.dead_letters:
            letter = orjson.loads(message[1])
            self._rejections.add(f"{letter['topic']} {letter['offset'] + 1:,}", letter["error"])
        texts = [message[1] for message in output.predictions]
        made = {(each["offset"], each["index"]): each for each in map(orjson.loads, texts)}
        if self._records:
            self._records.writelines(text + b"\n" for text in texts)
        if self._predictions:
            lines = (made[row]["prediction"] if row in made else None for row in chunk.truths)
            self._predictions.writelines(orjson.dumps(line) + b"\n" for line in lines)
        drifts = sum(event["type"] == "drift" for event in output.events)
        for classes, group in groupby(made.items(), lambda item: tuple(item[1]["probabilities"])):
            rows = [(chunk.truths.get(place), prediction) for place, prediction in group]
            self._score(classes, rows, drifts)
            drifts = 0

    def _score(self, classes: tuple[str, ...], rows: list[tuple[Any, Any]], drifts: int) -> None:
        code = self._truths.code
        try:
            truths = np.array([code(truth) for truth, _ in rows], np.int32)
            predictions = np.array([code(made["prediction"]) for _, made in rows], np.int32)
            columns = list(map(code, classes))
        except InvalidValue as error:
            raise SourceError(str(error)) from error
        shares = np.array([list(made["probabilities"].values()) for _, made in rows], np.float64)
        self._scores.add(truths, predictions, len(self._truths), drifts)
        self._scores.weigh(truths, predictions, shares, columns)

    def result(self) -> Result:
        status, config = self._loop.status(), self.config
        positive = config.positive_label
        positive = config.mapping.label_constant if positive is None else positive
        scores = self._scores.summary(self._truths, positive)
        status["warnings"] += skipped(status["skipped"])
        if unjoined := status["labels"]["waiting"] + status["labels"]["unknown"]:
            status["warnings"].append(
                f"{unjoined:,} labels found no row. Check that the ids match, and that hold covers "
                "the time that labels take."
            )
        scores["baselines"]["last_label"] = None
        return Result.of(
            config,
            status,
            self._rejections,
            labels=status["model_version"],
            learn_seconds=self._seconds,
            model=self._loop.estimator,
            **scores,
        )

    def model_file(self) -> bytes:
        return self._loop.model_file()
