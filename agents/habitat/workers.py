"""Runs habitat-sim in worker processes."""

from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool

from scenemem.agents.evaluation.parallel import ResultT, TaskT, run_episodes
from scenemem.errors import SceneMemError
from scenemem.memory.store import Store


def run_stage_tasks(run_task: Callable[[Store, TaskT], ResultT], tasks: Sequence[TaskT], jobs: int) -> list[ResultT]:
    """Like `run_episodes`, with an error message for habitat-sim's fatal errors, which abort the worker."""
    try:
        return run_episodes(run_task, tasks, jobs)
    except BrokenProcessPool:
        raise SceneMemError("a worker process died: out of memory, or habitat-sim found no EGL device") from None
