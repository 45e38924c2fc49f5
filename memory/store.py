"""The store: an event log and its graph projection, with read-your-writes consistency. See `bootstrap.open_store`."""

import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from scenemem.cypher.client import GraphClient
from scenemem.cypher.guard import GuardedQuery
from scenemem.cypher.results import Rows
from scenemem.cypher.retry import RetryableError, RetryConfig, call_with_retry
from scenemem.errors import SceneMemError
from scenemem.memory.change_feed import GraphChanges, format_version, read_changes_since
from scenemem.memory.close_matches import find_close_matches
from scenemem.memory.events import Event
from scenemem.memory.local_database import erase_local_observations
from scenemem.memory.locks import lock_file_fairly
from scenemem.memory.log import AppendResult, EventLog, LogOffset
from scenemem.memory.permissions import PRIVATE_FILE_MODE
from scenemem.memory.projector import ProjectorProtocol
from scenemem.memory.validation import EventInput

T = TypeVar("T")
GraphGeneration = tuple[int, bytes]  # the connection's generation, and the id of the last rebuild


class Store:
    """Thread-safe. Several processes may open the same store at once."""

    def __init__(
        self,
        path: Path,
        log: EventLog,
        graph: GraphClient,
        projector: ProjectorProtocol,
        retry_config: RetryConfig = RetryConfig(),
    ) -> None:
        self.path, self.log, self.graph, self.server, self.projector = path, log, graph, graph.server, projector
        self._retry_config = retry_config
        self._graph_lock_path = path / "graph.lock"  # shared by readers, exclusive for a rebuild
        # The offset to which each scene is known to be projected. Valid for one graph generation.
        self._projected: tuple[GraphGeneration, dict[str, LogOffset]] | None = None

    def append(self, events: Iterable[EventInput]) -> AppendResult:
        """Append `events` to the log and return once they are on disk. Neo4j need not be running."""
        if isinstance(events, Mapping | Event | str | bytes):  # these are iterable, and would fail with a worse error
            raise SceneMemError(
                f"events must be a list of events, got a {type(events).__name__}: put a single event in [brackets]"
            )
        return self.log.append(events)

    def list_scenes(self) -> list[str]:
        return list(self.log.get_heads())

    def resolve_scene(self, name: str | None) -> str:
        """Return `name` if that scene exists, or the store's only scene if `name` is None. Otherwise raise."""
        if name is not None and self.log.get_head(name).offset:
            return name
        scenes = self.list_scenes()
        if not scenes:
            raise SceneMemError(f"the store {self.path} is empty: try `scenemem ingest` or `scenemem demo`")
        if name is None and len(scenes) == 1:
            return scenes[0]
        suggestions = ", ".join(map(repr, find_close_matches(name or "", scenes)))
        raise SceneMemError(
            f"there is no scene {name!r}. Try {suggestions}" if name else f"name a scene: {suggestions}"
        )

    def get_version(self, scene: str) -> str:
        """Return a string that changes whenever the scene's log or the fold version does."""
        return format_version(self.log.get_head(scene))

    def read_changes(self, query: str, scene: str, since: str | None) -> GraphChanges:
        """Run the named change feed `query`, and return what changed since the version `since`."""
        head = self.log.get_head(self.resolve_scene(scene))
        return self.read_consistently(
            scene, lambda: read_changes_since(self.log, self.graph, query, scene, since, head)
        )

    def read(self, name: str, /, **params: Any) -> Rows:
        """Run a named query on a graph that reflects every event appended so far."""
        return self.read_consistently(params.get("scene"), lambda: self.graph.read(name, **params))

    def run_cypher(
        self,
        query: str,
        parameters: Mapping[str, Any] | None,
        *,
        max_rows: int,
        timeout_s: float,
        cancel_event: threading.Event | None = None,
    ) -> Rows:
        """Run an untrusted query, read-only."""
        guarded_query = GuardedQuery(self.graph, query, parameters, max_rows, timeout_s, cancel_event=cancel_event)
        return self.read_consistently(None, guarded_query.execute)

    def wait_until_projected(self, scene: str | None = None, *, force_check: bool = False) -> None:
        """Block until `scene`, or every scene, is projected. `force_check` ignores the scene's cached offset."""
        if force_check and self._projected and scene:
            self._projected[1].pop(scene, None)
        self.read_consistently(scene, lambda: None)

    def read_consistently(self, scene: str | None, read: Callable[[], T]) -> T:
        """Call `read` once `scene`, or every scene, is projected, with rebuilds locked out. It may be retried."""

        def attempt_read() -> T:
            self.log.database.check_not_replaced()
            with (
                lock_file_fairly(self._graph_lock_path, shared=True) as lock,
                self._lock_shared_graph(shared=True) as fleet_rebuild_id,
            ):
                generation = self.graph.connect()
                self._catch_up(scene, (generation, lock.read() + fleet_rebuild_id))
                result = read()
            if generation != self.graph.generation:
                raise RetryableError("Neo4j restarted during a read")
            return result

        return call_with_retry(attempt_read, self._retry_config)

    @contextmanager
    def lock_for_rebuild(self) -> Iterator[None]:
        """Block all readers until the block ends, and invalidate their cached offsets with a new rebuild id."""
        self.log.database.check_not_replaced()
        with lock_file_fairly(self._graph_lock_path) as lock, self._lock_shared_graph(shared=False):
            lock.truncate(0)
            lock.write(os.urandom(8))
            shutil.rmtree(self.path / "index", ignore_errors=True)
            yield

    def drop_purged_caches(self) -> None:
        """Delete the index and snapshots if another store on the same log has purged events that they may hold."""
        counter_path, purge_counter = self.path / "purged", str(self.log.database.get_purge_counter())
        if purge_counter != (counter_path.read_text() if counter_path.exists() else "0"):
            for cache in ("index", "snapshots"):
                shutil.rmtree(self.path / cache, ignore_errors=True)
            erase_local_observations(self.path, None, self.list_scenes())
            counter_path.touch(PRIVATE_FILE_MODE)
            counter_path.write_text(purge_counter)

    def close(self) -> None:
        self.projector.close()
        self.graph.close()
        self.log.database.close()

    def _lock_shared_graph(self, *, shared: bool) -> AbstractContextManager[bytes]:
        """Take the fleet-wide graph lock: other stores on the same log may share a graph that is not private."""
        return nullcontext(b"") if self.server.is_private else self.log.database.lock_graph(shared=shared)

    def _catch_up(self, scene: str | None, generation: GraphGeneration) -> None:
        cached = self._projected
        if cached is None or cached[0] != generation:
            self.drop_purged_caches()
            self.projector.catch_up([])
            cached = self._projected = generation, {}
        projected_to, heads = cached[1], self.log.get_heads() if scene is None else {scene: self.log.get_head(scene)}
        if pending := {name: head for name, head in heads.items() if head.offset and projected_to.get(name) != head}:
            self.projector.catch_up(list(pending))
            projected_to.update(pending)
