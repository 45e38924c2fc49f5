import threading
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from scenemem import SceneMemory
from scenemem.memory.dropped_frames import DroppedFrameRecorder
from scenemem.query.monitoring import MonitorConfig, StoreMonitor
from scenemem.web.application import create_app
from tests.support.log_samples import wait_until
from tests.support.patrol_events import make_patrol


def parse_metrics(text):
    families = text_string_to_metric_families(text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_metrics_report_the_log_the_graph_dropped_frames_and_storage(memory, serve_app):
    scene = 'ward "A" \\ 1'
    memory.append(events := make_patrol(scene, 0))
    memory.store.wait_until_projected(scene)
    for recorder in (DroppedFrameRecorder(memory.path, scene), DroppedFrameRecorder(memory.path, scene)):
        recorder.record_counts({"queue_full": 2})
        recorder.record_counts({"queue_full": 3})
    with serve_app(create_app(memory)) as client:
        wait_until(lambda: client.get("/healthz").json() == {"status": "ok"})  # a loaded host may miss the timeout
        metrics = parse_metrics(client.get("/metrics").text)
    assert metrics["scenemem_healthy",] == metrics["scenemem_graph_up",] == 1
    assert (metrics["scenemem_log_events", scene], metrics["scenemem_projector_lag_events", scene]) == (len(events), 0)
    assert metrics["scenemem_dropped_frames_total", "queue_full", scene] == 6
    assert min(metrics["scenemem_storage_bytes", component] for component in ("log", "graph", "alerts")) > 0


def test_probes_do_not_start_the_graph_and_fail_without_the_log(serve_app, tmp_path):
    with SceneMemory(tmp_path) as memory, serve_app(create_app(memory)) as client:
        memory.append(make_patrol("ward", 0))
        assert client.get("/healthz").status_code == 200
        assert parse_metrics(client.get("/metrics").text)["scenemem_graph_up",] == 0
        assert memory.server.get_running_address() is None
        (tmp_path / "log.sqlite").rename(tmp_path / "moved.sqlite")
        response = client.get("/healthz")
        assert (response.status_code, response.json()) == (503, {"status": "unavailable"})


def test_lag_is_measured_and_an_unresponsive_graph_blocks_one_probe(tmp_path):
    release, calls = threading.Event(), []

    def read_offsets(*_, **__):
        calls.append(None)
        release.wait()
        return [{"scene": "ward", "offset": 4}]

    with SceneMemory(tmp_path) as memory:
        memory.append(events := make_patrol("ward", 0))
        server, graph = SimpleNamespace(get_running_address=lambda: "address"), SimpleNamespace(read=read_offsets)
        store = SimpleNamespace(path=memory.path, log=memory.store.log, server=server, graph=graph)
        monitor = StoreMonitor(store, MonitorConfig(probe_timeout_s=0.02))
        assert [monitor.probe_store().is_healthy for _ in range(3)] == [False] * 3
        assert len(calls) <= 1
        release.set()
        metrics = parse_metrics(generate_latest(StoreMonitor(store)).decode())
    assert metrics["scenemem_projector_lag_events", "ward"] == len(events) - 4
