"""The process that runs the JVM and the projector daemon, and stops them when they are idle or the store is removed.

It restarts the daemon if that exits, and resumes either process if it is suspended.
Run it with `python -m`, passing the server directory, the idle timeout in seconds, and the JVM's command line.
Without that command line, it adopts the running JVM of a supervisor that was killed.
"""

import fcntl
import math
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from scenemem.memory.locks import lock_file
from scenemem.memory.server.data_directory import START_TIMEOUT_S, STOP_TIMEOUT_S, ServerDirectory
from scenemem.memory.server.processes import find_jvm

DAEMON_MODULE = "scenemem.memory.projector.daemon"
DAEMON_STOP_REQUEST = b"stop"  # on the daemon's stdin. End of file without it means that the supervisor was killed
POLL_INTERVAL_S = 0.5
MIN_DAEMON_RESTART_INTERVAL_S = 2.0
CLIENT_CHECKS_PER_IDLE_PERIOD = 200  # listing TCP connections is slow


class AdoptedJvm:
    """The Popen interface for a JVM that is not a child. It has exited once its liveness lock can be acquired."""

    def __init__(self, process: psutil.Process, lock_fd: int) -> None:
        self.pid, self._process = process.pid, process
        self._exited, self._is_terminated = threading.Event(), False

        def wait_for_lock() -> None:
            fcntl.flock(lock_fd, fcntl.LOCK_EX)
            self._exited.set()

        threading.Thread(target=wait_for_lock, daemon=True).start()

    def terminate(self) -> None:
        if not self._exited.is_set():
            with suppress(psutil.NoSuchProcess):
                self._process.terminate()
                self._is_terminated = True

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()

    def wait(self, timeout: float | None = None) -> int:
        """Only a parent can read the exit status, so an exit that `terminate` did not request counts as a kill."""
        if not self._exited.wait(timeout):
            raise subprocess.TimeoutExpired("Neo4j", timeout or 0)
        return 0 if self._is_terminated else -signal.SIGKILL


class Supervisor:
    def __init__(self, directory: ServerDirectory, lock_fd: int, jvm: "subprocess.Popen[bytes] | AdoptedJvm") -> None:
        self._directory, self._lock_stat, self._jvm = directory, os.fstat(lock_fd), jvm
        self._daemon: subprocess.Popen[bytes] | None = None
        self._next_daemon_start_at = 0.0 if directory.daemon_file.exists() else math.inf
        # Outlive the JVM for long enough to checksum its files.
        signal.signal(signal.SIGTERM, lambda *_: self._jvm.terminate())

    def supervise(self, idle_timeout_s: float) -> None:
        try:
            self._directory.pid_file.write_text(str(self._jvm.pid))
            self._directory.supervisor_pid_file.write_text(str(os.getpid()))
            self._ensure_daemon_running()
            self._wait_for_shutdown(idle_timeout_s)
            if self._is_directory_unmoved():
                self._directory.ready_file.unlink(missing_ok=True)
                self._jvm.terminate()
                if self._jvm.wait(STOP_TIMEOUT_S) >= 0:  # it was not killed by a signal
                    self._directory.write_checksum()
                    if self._daemon:
                        with suppress(subprocess.TimeoutExpired):
                            self._daemon.communicate(DAEMON_STOP_REQUEST, STOP_TIMEOUT_S / 2)  # it saves its snapshots
        finally:
            for process in filter(None, (self._daemon, self._jvm)):
                process.kill()  # a graceful stop would write into whatever is now at the store's path
                process.wait()

    def _ensure_daemon_running(self) -> None:
        if time.monotonic() >= self._next_daemon_start_at and (self._daemon is None or self._daemon.poll() is not None):
            self._next_daemon_start_at = time.monotonic() + MIN_DAEMON_RESTART_INTERVAL_S
            command = [sys.executable, "-P", "-m", DAEMON_MODULE, str(self._directory.path.parent)]
            self._daemon = subprocess.Popen(command, stdin=subprocess.PIPE)

    def _resume_suspended_children(self) -> None:
        for child in filter(None, (self._daemon, self._jvm)):
            with suppress(psutil.Error):
                if (process := psutil.Process(child.pid)).status() == psutil.STATUS_STOPPED:
                    process.resume()

    def _wait_for_shutdown(self, idle_timeout_s: float) -> None:
        """Block until the JVM exits, the directory is moved or deleted, or the idle timeout expires."""
        jvm_exited = threading.Event()

        def wait_for_jvm() -> None:
            self._jvm.wait()
            jvm_exited.set()

        threading.Thread(target=wait_for_jvm, daemon=True).start()
        deadline, next_check_at, last_mtime_ns = time.monotonic() + START_TIMEOUT_S, 0.0, None
        while (
            not jvm_exited.wait(POLL_INTERVAL_S)
            and self._is_directory_unmoved()
            and (now := time.monotonic()) < deadline
        ):
            self._ensure_daemon_running()
            self._resume_suspended_children()
            with suppress(FileNotFoundError, psutil.Error):  # not yet, or no longer, serving
                mtime_ns = self._directory.ready_file.stat().st_mtime_ns
                if mtime_ns != last_mtime_ns:
                    deadline, last_mtime_ns = now + idle_timeout_s, mtime_ns
                elif now >= next_check_at:
                    next_check_at = now + idle_timeout_s / CLIENT_CHECKS_PER_IDLE_PERIOD
                    deadline = now + idle_timeout_s if self._has_clients() else deadline

    def _has_clients(self) -> bool:
        """Return whether any process other than the daemon is connected to the JVM."""
        daemon_ports = {connection.laddr.port for connection in _list_connections(self._daemon)} if self._daemon else ()
        return any(connection.raddr.port not in daemon_ports for connection in _list_connections(self._jvm))

    def _is_directory_unmoved(self) -> bool:
        try:
            return os.path.samestat(self._lock_stat, self._directory.liveness_lock.stat())
        except OSError:
            return False


def _list_connections(process: "subprocess.Popen[bytes] | AdoptedJvm") -> list[Any]:
    connections = psutil.Process(process.pid).net_connections()
    return [connection for connection in connections if connection.status == psutil.CONN_ESTABLISHED]


def main(directory_path: str, idle_timeout_s: str, *jvm_command: str) -> None:
    directory = ServerDirectory(Path(directory_path))
    with lock_file(directory.supervisor_lock), directory.liveness_lock.open("wb") as lock:
        jvm: subprocess.Popen[bytes] | AdoptedJvm
        if jvm_command:
            fcntl.flock(lock, fcntl.LOCK_EX)
            jvm = subprocess.Popen(jvm_command, cwd=directory.path, pass_fds=[lock.fileno()])
        elif process := find_jvm(directory):
            jvm = AdoptedJvm(process, lock.fileno())
        else:
            return
        Supervisor(directory, lock.fileno(), jvm).supervise(float(idle_timeout_s))


if __name__ == "__main__":
    main(*sys.argv[1:])
