"""Starts and stops the private server, under a file lock."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil
from filelock import FileLock

from scenemem.cypher.client import load_statement
from scenemem.cypher.server import ServerAddress
from scenemem.errors import SceneMemError
from scenemem.memory.server import settings
from scenemem.memory.server.data_directory import START_TIMEOUT_S, STOP_TIMEOUT_S, ServerDirectory
from scenemem.memory.server.jars import ensure_jars
from scenemem.memory.server.processes import SUPERVISOR_MODULE, find_jvm, find_supervisor

POLL_INTERVAL_S = 0.02
LOG_TAIL_CHARACTERS = 1500  # of the server's log file, in an error message

_logger = logging.getLogger(__name__)


def start_server(directory: ServerDirectory, with_daemon: bool) -> ServerAddress:
    """Start the server unless it is running. The database is reset if its files fail their checksum or do not open."""
    directory.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(directory.control_lock):
        if address := directory.read_address() or _try_adopt_jvm(directory):
            return address
        directory.path.chmod(0o700)  # a copied store may have lost its permissions
        _stop_locked_server(directory, graceful=directory.is_server_orphaned())
        if not directory.consume_checksum():
            if directory.data_directory.exists():
                _logger.warning("Neo4j was killed, or its files or scenemem have changed. Rebuilding the graph.")
            settings.reset_database(directory)
        directory.password_file.chmod(0o600)
        directory.daemon_file.unlink(missing_ok=True)
        if with_daemon:
            directory.daemon_file.touch(0o600)
        # Retry once before resetting the database, since another program may have taken the port.
        if address := _try_launch(directory) or _try_launch(directory):
            return address
        _logger.warning("Neo4j cannot open its files in %s. Rebuilding the graph from the log.", directory.path)
        settings.reset_database(directory)
        if address := _try_launch(directory):
            return address
        log_tail = directory.log_file.read_text("utf-8", "replace")[-LOG_TAIL_CHARACTERS:]
        raise SceneMemError(f"Neo4j did not start. The end of {directory.log_file}:\n{log_tail}")


def stop_server(directory: ServerDirectory, *, graceful: bool, wipe: bool = False) -> None:
    """Stop the server, with SIGTERM first if `graceful`. `wipe` also resets the database."""
    with FileLock(directory.control_lock):
        _stop_locked_server(directory, graceful=graceful, wipe=wipe)


def replace_killed_supervisor(directory: ServerDirectory) -> None:
    """Have a new supervisor adopt an orphaned JVM, or else stop that JVM, since nothing else would."""
    if directory.is_server_orphaned():  # otherwise taking the lock could recreate a deleted store
        with FileLock(directory.control_lock):
            if directory.is_server_orphaned() and not _try_adopt_jvm(directory):
                _stop_locked_server(directory, graceful=True)


def resume_server(directory: ServerDirectory) -> None:
    """Send SIGCONT to the supervisor, the JVM and the daemon. It has no effect on those that are not suspended."""
    for process in filter(None, (find_jvm(directory), find_supervisor(directory))):
        with suppress(ProcessLookupError):
            os.killpg(os.getpgid(process.pid), signal.SIGCONT)


def _stop_locked_server(directory: ServerDirectory, *, graceful: bool, wipe: bool = False) -> None:
    was_serving = directory.read_port() is not None and directory.is_server_alive()
    _terminate_jvm(directory, graceful=graceful)
    if wipe:
        settings.reset_database(directory)
    if wipe or (was_serving and not directory.checksum_file.exists()):
        directory.write_checksum()  # Neo4j recovers from a kill, and nothing has modified the files since


def _wait_until(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_INTERVAL_S)
    return True


def _terminate_jvm(directory: ServerDirectory, *, graceful: bool) -> None:
    if directory.is_server_alive():
        directory.ready_file.unlink(missing_ok=True)
        resume_server(directory)  # a suspended process would neither handle SIGTERM nor release its lock
        if jvm := find_jvm(directory):
            with suppress(psutil.NoSuchProcess):
                if graceful:
                    (find_supervisor(directory) or jvm).terminate()  # it forwards SIGTERM, and so expects the exit
                    _wait_until(lambda: not directory.is_server_alive(), STOP_TIMEOUT_S)
                jvm.kill()
    if not _wait_until(lambda: not directory.is_server_alive(), STOP_TIMEOUT_S):
        raise SceneMemError(
            f"A Neo4j that this process cannot stop is using {directory.path}. Is it in another container?"
        )
    directory.ready_file.unlink(missing_ok=True)


def _launch_supervisor(directory: ServerDirectory, jvm_command: list[str]) -> "subprocess.Popen[bytes]":
    arguments = [str(directory.path), str(settings.get_idle_timeout_s()), *jvm_command]
    with directory.log_file.open("ab") as output:
        supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", SUPERVISOR_MODULE, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env={**os.environ, "LC_ALL": "C.UTF-8"},  # Java decodes paths according to the locale
            start_new_session=True,
        )
    threading.Thread(target=supervisor.wait, daemon=True).start()  # reaps it, so that it leaves no zombie
    return supervisor


def _try_adopt_jvm(directory: ServerDirectory) -> ServerAddress | None:
    """Launch a supervisor for an orphaned JVM that is still serving. Return None if there is no such JVM."""
    if not (directory.is_server_orphaned() and directory.read_port() and find_jvm(directory)):
        return None
    directory.supervisor_pid_file.unlink(missing_ok=True)  # it is written once the supervisor handles SIGTERM
    supervisor = _launch_supervisor(directory, [])
    _wait_until(lambda: supervisor.returncode is not None or directory.supervisor_pid_file.exists(), START_TIMEOUT_S)
    return directory.read_address()


def _try_launch(directory: ServerDirectory) -> ServerAddress | None:
    """Launch the supervisor and the JVM on a free port. Return None if the server fails its health check."""
    jar_directory = ensure_jars()
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    jvm_command = settings.write_configuration(directory, port, jar_directory)
    directory.log_file.write_bytes(b"")
    supervisor = _launch_supervisor(directory, jvm_command)
    address = directory.make_address(port)
    error_message = _run_health_check(address, port, lambda: supervisor.returncode is not None)
    if error_message is None:
        directory.publish_port(port)
        return address
    _terminate_jvm(directory, graceful=False)
    directory.checksum_file.unlink(missing_ok=True)
    with directory.log_file.open("a", encoding="utf-8") as log_file:
        print(error_message, file=log_file)
    return None


def _run_health_check(address: ServerAddress, port: int, has_exited: Callable[[], bool]) -> str | None:
    """Wait for the server to listen, then run a probe query. Return the error message if that fails."""
    from neo4j.exceptions import DriverError, Neo4jError

    from scenemem.cypher.connection import open_driver

    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    if not _wait_until(lambda: has_exited() or is_listening(), START_TIMEOUT_S):
        raise SceneMemError(f"Neo4j has not started in {START_TIMEOUT_S:.0f} s")
    try:  # Neo4j listens even if its database failed to open
        with open_driver(address) as driver, driver.session(database=address.database) as session:
            session.run(load_statement("query/probe")).consume()
    except (DriverError, Neo4jError) as error:
        return str(error)
    return None
