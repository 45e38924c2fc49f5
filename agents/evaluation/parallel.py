"""Runs episodes in a process pool, against one temporary store."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from scenemem.cypher.retry import call_with_retry
from scenemem.memory.bootstrap import open_store
from scenemem.memory.projector.writer import SceneWriter
from scenemem.memory.server import create_server
from scenemem.memory.store import Store

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")


@cache
def _open_worker_store(store_path: Path) -> Store:
    return open_store(store_path, in_process_projector=True)  # so that the fold also runs in parallel


def discard_scene(store: Store, scene: str) -> None:
    """Remove a scored scene from the graph, which would otherwise grow with every episode."""
    store.projector.release_scene(scene)
    call_with_retry(SceneWriter(store.log, store.graph, scene, store.path).remove_scene)


def _run_in_worker(run_task: Callable[[Store, TaskT], ResultT], store_path: Path, task: TaskT) -> ResultT:
    return run_task(_open_worker_store(store_path), task)


def _initialise_worker(worker_count: int) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", str(max((os.cpu_count() or 1) // worker_count, 1)))  # for the models
    # Evaluation scenes must not be written to the user's external Neo4j.
    os.environ.pop("SCENEMEM_NEO4J_URI", None)


def _stop_server(store_path: Path) -> None:
    create_server(store_path).stop()


def run_episodes(
    run_task: Callable[[Store, TaskT], ResultT], tasks: Sequence[TaskT], jobs: int | None
) -> list[ResultT]:
    """Return the result of each task, in order.

    Args:
        run_task: must be picklable, and must write each task to separate scenes.
        jobs: the number of worker processes. None means one per core.
    """
    if not tasks:
        return []
    worker_count = min(jobs or os.cpu_count() or 1, len(tasks))
    with tempfile.TemporaryDirectory(prefix="scenemem-eval-") as directory:
        context = multiprocessing.get_context("spawn")
        create_pool = partial(
            ProcessPoolExecutor, mp_context=context, initializer=_initialise_worker, initargs=(worker_count,)
        )
        try:
            with create_pool(worker_count) as pool:
                results = pool.map(partial(_run_in_worker, run_task, Path(directory)), tasks)
                return list(tqdm(results, total=len(tasks), unit="task", disable=None, leave=False))
        finally:
            with create_pool(1) as cleanup_pool:
                cleanup_pool.submit(_stop_server, Path(directory)).result()
