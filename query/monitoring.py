"""A store's health and Prometheus metrics. Reading them never starts Neo4j, and never waits for the projector."""

import shutil
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scenemem.cypher.retry import RetryConfig, call_with_retry
from scenemem.errors import SceneMemError
from scenemem.memory.dropped_frames import read_dropped_frames
from scenemem.memory.local_database import LOCAL_DATABASE_FILE_NAME
from scenemem.memory.log.sqlite import LOG_FILE_NAME
from scenemem.memory.store import Store
from scenemem.query.alerts.rules import RuleRepository

# By the `component` label: a glob pattern in the store's directory.
STORAGE_PATTERNS = {
    "log": f"{LOG_FILE_NAME}*",
    "graph": "neo4j/**/*",
    "index": "index/**/*",
    "snapshots": "snapshots/**/*",
    "alerts": f"{LOCAL_DATABASE_FILE_NAME}*",
}


@dataclass(frozen=True, slots=True)
class MonitorConfig:
    probe_timeout_s: float = 3.0
    retry: RetryConfig = RetryConfig(backoff_s=(0.0,))  # the connection may be to a server that has since restarted


@dataclass(frozen=True, slots=True)
class ProbeResult:
    log_offsets: dict[str, int]  # by scene
    graph_offsets: dict[str, int] | None  # None if Neo4j is stopped or unreachable
    is_healthy: bool  # a stopped private Neo4j is healthy, because the next read starts it


class StoreMonitor(Collector):
    """Thread-safe. Concurrent callers share one probe, so an unresponsive service blocks only one thread."""

    def __init__(self, store: Store, config: MonitorConfig = MonitorConfig()) -> None:
        self._store, self._config = store, config
        self._lock = threading.Lock()
        self._probe: Future[ProbeResult] | None = None
        self._log_offsets: dict[str, int] = {}  # from the latest probe that read the log

    def probe_store(self) -> ProbeResult:
        with self._lock:
            if self._probe is None or self._probe.done():
                self._probe = Future()
                threading.Thread(target=self._run_probe, args=[self._probe], daemon=True).start()
            probe = self._probe
        try:
            return probe.result(self._config.probe_timeout_s)
        except (TimeoutError, SceneMemError, OSError):
            return ProbeResult(self._log_offsets, None, is_healthy=False)

    def collect(self) -> Iterator[Metric]:
        path, probe = self._store.path, self.probe_store()
        graph_offsets, rules = probe.graph_offsets, RuleRepository(path).list_statuses()
        yield GaugeMetricFamily("scenemem_healthy", "Whether /healthz succeeds.", probe.is_healthy)
        yield GaugeMetricFamily("scenemem_graph_up", "Whether Neo4j answers.", graph_offsets is not None)
        yield _build_gauge("scenemem_log_events", "Events in the log.", "scene", probe.log_offsets.items())
        lags = (
            (scene, max(offset - max(graph_offsets.get(scene, 0), 0), 0))  # an incomplete scene has a negative offset
            for scene, offset in probe.log_offsets.items()
            if graph_offsets is not None
        )
        yield _build_gauge("scenemem_projector_lag_events", "Events that are not in the graph yet.", "scene", lags)
        dropped = CounterMetricFamily(
            "scenemem_dropped_frames", "Camera frames that live ingestion dropped.", labels=["scene", "cause"]
        )
        for scene, cause, count in read_dropped_frames(path):
            dropped.add_metric([scene, cause], count)
        yield dropped
        sizes = ((component, _sum_file_sizes(path.glob(pattern))) for component, pattern in STORAGE_PATTERNS.items())
        yield _build_gauge("scenemem_storage_bytes", "Size of the store's files.", "component", sizes)
        yield GaugeMetricFamily("scenemem_disk_free_bytes", "Free space for the store.", shutil.disk_usage(path).free)
        delivered = CounterMetricFamily("scenemem_alerts_delivered", "Alerts that a webhook accepted.", labels=["rule"])
        for status in rules:
            delivered.add_metric([status.rule.name], status.delivered)
        yield delivered
        failing = ((status.rule.name, status.last_error is not None) for status in rules)
        yield _build_gauge("scenemem_alert_rule_failing", "Whether a rule's last attempt failed.", "rule", failing)

    def _run_probe(self, probe: Future[ProbeResult]) -> None:
        store = self._store
        try:
            store.log.database.check_not_replaced()
            self._log_offsets = {scene: head.offset for scene, head in store.log.get_heads().items()}
            graph_offsets = call_with_retry(self._read_graph_offsets, self._config.retry)
            probe.set_result(ProbeResult(self._log_offsets, graph_offsets, is_healthy=True))
        except Exception as error:
            probe.set_exception(error)

    def _read_graph_offsets(self) -> dict[str, int] | None:
        if not self._store.server.get_running_address():
            return None
        rows = self._store.graph.read("query/projected_offsets", log=self._store.log.id)
        return {row["scene"]: row["offset"] or 0 for row in rows}


def _build_gauge(name: str, description: str, label: str, values: Iterable[tuple[str, float]]) -> Metric:
    gauge = GaugeMetricFamily(name, description, labels=[label])
    for label_value, value in values:
        gauge.add_metric([label_value], value)
    return gauge


def _sum_file_sizes(paths: Iterable[Path]) -> int:
    total_bytes = 0
    for path in paths:
        with suppress(FileNotFoundError):  # deleted since it was listed
            total_bytes += path.stat().st_size if path.is_file() else 0
    return total_bytes
