from contextlib import closing

import pytest

from scenemem.ingest import live, pipeline
from scenemem.ingest.dispatch import ingest
from scenemem.ingest.options import split_options
from scenemem.ingest.perception.models import PerceptionModels
from scenemem.memory.bootstrap import open_store
from tests.support.synthetic_room import ColourDetector, write_recording_directory


@pytest.fixture
def store(tmp_path):
    """An empty store. Its tests read only the log, so Neo4j does not start."""
    store = open_store(tmp_path / "store")
    yield store
    store.close()


@pytest.fixture
def detector(monkeypatch):
    """Replace perception's models with a mock detector, and return it."""
    detector = ColourDetector()
    for module in (pipeline, live):
        monkeypatch.setattr(
            module, "load_models", lambda options: PerceptionModels(detector, keep_people=options.people)
        )
    return detector


@pytest.fixture(scope="session")
def orbit_directory(tmp_path_factory):
    return write_recording_directory(tmp_path_factory.mktemp("recording"))


@pytest.fixture(scope="session")
def orbit_store(orbit_directory, tmp_path_factory):
    """A store whose scene "room" is `orbit_directory`, ingested with the default options. No test modifies it."""
    with closing(open_store(tmp_path_factory.mktemp("orbit"))) as store:
        with pytest.MonkeyPatch.context() as patched:
            patched.setattr(pipeline, "load_models", lambda _: PerceptionModels(ColourDetector()))
            ingest(store, orbit_directory, "room", None, *split_options({}))
        yield store


@pytest.fixture
def run_ingest(store):
    def run_ingest(path, scene="room", session=None, **options):
        return ingest(store, path, scene, session, *split_options(options))

    return run_ingest
