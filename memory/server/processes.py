"""Finds the private server's processes. A pid file is only a hint: it may be missing, stale, or a copy."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from scenemem.memory.server.data_directory import ServerDirectory
from scenemem.memory.server.settings import MAIN_CLASS

SUPERVISOR_MODULE = "scenemem.memory.server.supervisor"


def find_jvm(directory: ServerDirectory) -> psutil.Process | None:
    """Return the JVM whose working directory this is."""
    return _find_process(
        directory.pid_file, lambda process: MAIN_CLASS in process.cmdline() and directory.path.samefile(process.cwd())
    )


def find_supervisor(directory: ServerDirectory) -> psutil.Process | None:
    """Return the directory's supervisor, which is not the JVM's parent if it has replaced a killed one."""
    arguments = [SUPERVISOR_MODULE, str(directory.path)]
    return _find_process(directory.supervisor_pid_file, lambda process: process.cmdline()[3:5] == arguments)


def _find_process(pid_file: Path, is_match: Callable[[psutil.Process], bool]) -> psutil.Process | None:
    hinted_pids = []
    with suppress(FileNotFoundError, ValueError):
        hinted_pids.append(int(pid_file.read_text()))
    for pid in [*hinted_pids, *psutil.pids()]:
        with suppress(psutil.Error, OSError):
            if is_match(process := psutil.Process(pid)):
                return process
    return None
