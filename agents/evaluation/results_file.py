"""Stores each episode's result as a line of JSON when it ends, so that an interrupted evaluation can resume."""

import fcntl
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import TypeAdapter, ValidationError

from scenemem.agents.evaluation.bootstrap import MetricTable, bootstrap_metrics, count_episodes
from scenemem.errors import SceneMemError

RecordT = TypeVar("RecordT")


@dataclass(frozen=True)
class EpisodeResult:
    setup: dict[str, Any]  # the options that all results in a file share, including the `evaluation`
    house: str
    episode: str  # unique within the house, and the same for every row
    row: str
    metrics: dict[str, float]
    target: str | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.house, self.episode, self.row


def append_record(path: Path, record: Any) -> None:
    """Append the dataclass `record` durably. Several processes may append to one file."""
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        content = _remove_incomplete_record(file.read())
        file.truncate(len(content))
        separator = b"\n" if content and not content.endswith(b"\n") else b""
        file.write(separator + json.dumps(asdict(record)).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def read_records(path: Path, record_type: type[RecordT]) -> list[RecordT]:
    adapter, lines = TypeAdapter(record_type), _remove_incomplete_record(path.read_bytes()).splitlines()
    try:
        return [adapter.validate_json(line) for line in lines if line.strip()]
    except ValidationError as error:
        raise SceneMemError(f"{path} is not a file of episode results: {error.errors()[0]['msg']}") from None


def _remove_incomplete_record(content: bytes) -> bytes:
    """Return `content` without the start of a JSON object at its end, which a killed process may have left."""
    last_line = content.rpartition(b"\n")[2]
    try:
        json.loads(last_line)
    except ValueError:
        return content.removesuffix(last_line) if last_line.startswith(b"{") else content
    return content


@dataclass(frozen=True)
class ResultsFile:
    """The results of one evaluation. With no `path`, nothing is stored."""

    path: Path | None = None
    setup: Mapping[str, Any] = field(default_factory=dict)  # JSON values

    @classmethod
    def from_options(cls, path: Path | None, evaluation: str, **options: Any) -> Self:
        """An option that is a path is stored by its name alone, so that a run can resume on another machine."""
        setup = {name: value.resolve().name if isinstance(value, Path) else value for name, value in options.items()}
        return cls(path, {"evaluation": evaluation} | setup)

    def read_results(self) -> dict[tuple[str, str, str], EpisodeResult]:
        """Create the file if necessary, and return its results by key. Raise if it is from another setup."""
        if self.path is None:
            return {}
        self.path.touch()
        results = read_records(self.path, EpisodeResult)
        for result in results:
            for name in sorted(result.setup.keys() | self.setup.keys()):
                if (stored := result.setup.get(name)) != (requested := self.setup.get(name)):
                    raise SceneMemError(
                        f"--results {self.path} was written with {name}={stored!r}, but this run has "
                        f"{name}={requested!r}: use another file"
                    )
        return {result.key: result for result in results}

    def add_result(
        self, house: str, episode: str, row: str, metrics: dict[str, float], **details: Any
    ) -> EpisodeResult:
        """Store and return a result. `details` are the optional fields of `EpisodeResult`."""
        result = EpisodeResult(dict(self.setup), house, episode, row, metrics, **details)
        if self.path:
            append_record(self.path, result)
        return result


def pair_results(
    results: Sequence[EpisodeResult], row: str, baseline_row: str
) -> list[tuple[EpisodeResult, EpisodeResult]]:
    """Return the results of `row` and `baseline_row` for each episode that both have finished."""
    baselines = {(result.house, result.episode): result for result in results if result.row == baseline_row}
    return [
        (result, baselines[result.house, result.episode])
        for result in results
        if result.row == row and (result.house, result.episode) in baselines
    ]


def summarise_results(
    results: Sequence[EpisodeResult], rows: Iterable[str], comparisons: Iterable[tuple[str, str]]
) -> MetricTable:
    """Return the means of each row that has results, then the paired gains, with intervals over houses.

    Args:
        comparisons: (row, baseline row) pairs. Each one with shared episodes adds a row called "row - baseline row".
    """
    results = sorted(results, key=lambda result: result.key)  # the resampling must not depend on the finishing order
    samples = {row: [(result.house, result.metrics) for result in results if result.row == row] for row in rows}
    for row, baseline_row in comparisons:
        samples[f"{row} - {baseline_row}"] = [
            (result.house, _subtract_metrics(result.metrics, baseline.metrics))
            for result, baseline in pair_results(results, row, baseline_row)
        ]
    table = {}
    for title, sample in samples.items():
        if sample:
            houses, metrics = zip(*sample, strict=True)
            table[title] = count_episodes(len(sample)) | bootstrap_metrics(metrics, houses)
    return table


def _subtract_metrics(metrics: Mapping[str, float], baseline: Mapping[str, float]) -> dict[str, float]:
    return {name: value - baseline[name] for name, value in metrics.items() if name in baseline}
