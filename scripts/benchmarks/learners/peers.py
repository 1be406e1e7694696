"""The streams of the learner benchmark, held in memory, and MOA in a JVM beside it."""

import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from driftloop.encoding.columns import Categories, Column
from driftloop.errors import DriftloopError
from driftloop.kernels.arrays import Codes, Floats2
from driftloop.sources import Batch, open_source

_HARNESS = Path(__file__).with_name("moa")


class Score(NamedTuple):
    rows: int
    right: int
    seconds: float

    @property
    def accuracy(self) -> float:
        return 100 * self.right / self.rows

    @property
    def speed(self) -> float:
        return self.rows / self.seconds


@dataclass(frozen=True)
class Stream:
    """The same rows as one batch of named columns, and as codes in sorted order."""

    batch: Batch
    rows: Floats2
    labels: Codes
    cardinalities: Codes
    n_classes: int


def load_stream(spec: str, rows: int | None) -> Stream:
    batches = list(open_source(spec, rows=rows).batches())
    names = list(batches[0].features)
    columns = {name: _join([batch.features[name] for batch in batches]) for name in names}
    labels = _join([batch.labels for batch in batches])
    nominal = {name: part for name, part in columns.items() if isinstance(part, Categories)}
    table = [nominal[name].codes if name in nominal else columns[name] for name in names]
    sizes = [len(nominal[name].values) if name in nominal else 0 for name in names]
    return Stream(
        Batch(columns, labels),
        np.column_stack(table).astype(np.float64),
        labels.codes,
        np.array(sizes, np.int32),
        len(labels.values),
    )


def _join(parts: list[Column]) -> Column:
    if not isinstance(parts[0], Categories):
        return np.concatenate(parts)
    values = sorted({value for part in parts for value in part.values})
    codes = [np.array([values.index(v) for v in part.values])[part.codes] for part in parts]
    return Categories(np.concatenate(codes).astype(np.int32), values)


class Moa:
    """Speaks to Harness.java."""

    def __init__(self, process: "subprocess.Popen[str]", folder: Path) -> None:
        self._process, self._file = process, folder / "stream"
        # How long each learner has run in all.
        self.seconds: dict[str, float] = defaultdict(float)

    def load(self, stream: Stream) -> None:
        shape = [len(stream.rows), len(stream.cardinalities) + 1]
        with self._file.open("wb") as file:
            np.array([*shape, *stream.cardinalities, stream.n_classes], ">i4").tofile(file)
            np.column_stack([stream.rows, stream.labels]).astype(">f8").tofile(file)
        self._ask(f"load {self._file}")

    def run(self, learner: str, rows: int) -> Score:
        right, seconds = self._ask(f"run {rows} {learner}").split()
        self.seconds[learner] += float(seconds)
        return Score(rows, int(right), float(seconds))

    def _ask(self, command: str) -> str:
        print(command, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise DriftloopError(f"MOA stopped at {command!r}; Java's message is above.")
        return answer


def moa_classpath() -> str:
    if not all(map(shutil.which, ["mvn", "java", "javac"])):
        raise DriftloopError("Running MOA needs Maven and a JDK of version 17 or later.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(_HARNESS / "pom.xml", folder)
        resolve = ["mvn", "-B", "-q", "dependency:build-classpath", "-Dmdep.outputFile=classpath"]
        maven = subprocess.run(resolve, cwd=folder, capture_output=True, text=True)
        if maven.returncode:
            raise DriftloopError(f"Maven could not fetch MOA:\n{maven.stdout}{maven.stderr}")
        return (folder / "classpath").read_text()


@contextmanager
def start_moa() -> Iterator[Moa]:
    with tempfile.TemporaryDirectory() as name:
        # The parallel collector has the cheapest write barrier, and works off the timed thread.
        java = ["java", "-XX:+UseParallelGC", "-Xms2g", "-Xmx4g"]
        java += ["-cp", moa_classpath(), str(_HARNESS / "Harness.java")]
        with subprocess.Popen(
            java, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as jvm:
            try:
                yield Moa(jvm, Path(name))
            finally:
                jvm.kill()
