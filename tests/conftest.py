import os
import re
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
for variable in [name for name in os.environ if name.startswith("SCENEMEM_") and name != "SCENEMEM_DATA"]:
    del os.environ[variable]  # tests touch only stores of their own

# Path prefixes, slowest first. The tests of one tuple run on one xdist worker, and so share its session fixtures.
SLOW_TEST_GROUPS = [
    ("tests/faults/test_rounds.py",),
    ("tests/app/web/",),
    ("tests/agents/sim/furnished/test_real_perception.py",),
    ("tests/memory/projector/", "tests/memory/fleet/test_workers.py", "tests/memory/test_change_feed.py"),
    ("tests/app/test_lounge_recording.py",),
    ("tests/agents/srnav/",),
    ("tests/memory/server/",),
    ("tests/agents/explorer/",),
    ("tests/app/ros/",),
    ("tests/ingest/models/",),
    ("tests/query/test_history_and_corrections.py",),
    ("tests/agents/real/test_prompted_vlm.py",),
]


def pytest_collection_modifyitems(items):
    """Run SLOW_TEST_GROUPS first, so that the workers finish together. Every other file is a group of its own."""

    def find_group(item):
        for index, prefixes in enumerate(SLOW_TEST_GROUPS):
            if item.nodeid.startswith(prefixes):
                return index, prefixes[0]
        return len(SLOW_TEST_GROUPS), item.nodeid.partition("::")[0]

    items.sort(key=find_group)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(find_group(item)[1]))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("SCENEMEM_DATA"):
        pytest.skip("needs the evaluation data: set SCENEMEM_DATA")
    return Path(os.environ["SCENEMEM_DATA"]).resolve()


@pytest.fixture(scope="session")
def memory(tmp_path_factory):
    """One store and one real Neo4j for the whole run. Tests are isolated by using `scene`.

    Purge `external_memory` instead: a purge of this store restarts the JVM, and projects every scene again.
    """
    from scenemem import SceneMemory

    with SceneMemory(tmp_path_factory.mktemp("store")) as scene_memory:
        yield scene_memory
    scene_memory.server.stop()


@pytest.fixture
def external_memory(memory, tmp_path, monkeypatch):
    """A second store that uses the shared store's Neo4j as an external server, so its purges restart no JVM."""
    from scenemem import SceneMemory

    memory.store.wait_until_projected()  # a new connection of `memory` would remove the second store's scenes
    address = memory.server.ensure_running()
    with monkeypatch.context() as patched:
        patched.setenv("SCENEMEM_NEO4J_URI", address.uri)
        patched.setenv("SCENEMEM_NEO4J_PASSWORD", address.password)
        external = SceneMemory(tmp_path)
    with external:
        yield external


@pytest.fixture
def scene(request):
    return re.sub(r"\W+", "-", f"{request.path.stem}-{request.node.name}")[:150]


@pytest.fixture
def cli(memory):
    """Runs a command on the shared store and returns click's result, after checking its exit status."""
    from click.testing import CliRunner

    from scenemem.cli import main

    def run(*arguments, status=0, store=memory.path, **options):
        result = CliRunner().invoke(
            main, ["--store", str(store), *map(str, arguments)], catch_exceptions=False, **options
        )
        assert result.exit_code == status, result.output
        return result

    return run
