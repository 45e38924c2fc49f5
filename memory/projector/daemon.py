"""The projector daemon beside the private server. It polls the log, and serves readers' requests to catch up.

The server's supervisor runs this module with the store directory as its argument, and stops it through its stdin.
"""

import json
import logging
import os
import secrets
import signal
import sys
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Any

from scenemem.cypher.client import GraphClient
from scenemem.cypher.server import ServerAddress
from scenemem.errors import SceneMemError
from scenemem.memory.fleet.worker import ProjectionWorker
from scenemem.memory.fold import FOLD_VERSION
from scenemem.memory.interpreter_settings import tune_interpreter_for_folding
from scenemem.memory.log import open_log
from scenemem.memory.projector.daemon_client import ERROR_TYPES, POLL_INTERVAL_S, DaemonEndpoint
from scenemem.memory.projector.projector import Projector
from scenemem.memory.server.control import replace_killed_supervisor, resume_server
from scenemem.memory.server.data_directory import ServerDirectory
from scenemem.memory.server.supervisor import DAEMON_STOP_REQUEST
from scenemem.memory.store import Store

LOG_POLL_INTERVAL_S = 0.1  # long enough to batch several frames of a live stream
SAVE_WHEN_IDLE_S = 60.0  # snapshots are saved after this long without new events
MAX_REQUEST_BYTES = 2**24
MAX_QUEUED_WARNINGS = 20  # per scene, until a client requests that scene

_logger = logging.getLogger("scenemem")


class _SupervisedServer:
    """The private server from the daemon's side: the daemon never starts it, and does not outlive it."""

    is_private = True

    def __init__(self, directory: ServerDirectory) -> None:
        self._directory = directory

    def ensure_running(self) -> ServerAddress:
        while not (address := self.get_running_address()):
            time.sleep(POLL_INTERVAL_S)
        return address

    def get_running_address(self) -> ServerAddress | None:
        return self._directory.read_address()

    def stop(self) -> None:
        pass

    def resume(self) -> None:
        resume_server(self._directory)

    def restart(self, *, wipe: bool = False) -> None:
        """Kill the JVM. The next process to start the server finds no checksum, and so empties the graph."""
        self._directory.ready_file.unlink(missing_ok=True)
        os.kill(int(self._directory.pid_file.read_text()), signal.SIGKILL)


class ProjectorDaemon(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, store_path: Path) -> None:
        super().__init__(("127.0.0.1", 0), _ProjectionRequestHandler)
        self._directory = ServerDirectory(store_path / "neo4j")
        log, graph = open_log(store_path), GraphClient(_SupervisedServer(self._directory))
        self._warnings: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=MAX_QUEUED_WARNINGS))
        self._projector = Projector(
            log, graph, store_path, lambda scene, warning: self._warnings[scene].append(warning)
        )
        self._store = Store(store_path, log, graph, self._projector)
        self.endpoint_info = DaemonEndpoint(self.server_address[1], secrets.token_hex(16), FOLD_VERSION, log.id)

    def run(self, supervisor_pid: int) -> None:
        """Serve until stdin closes. Then save the snapshots, or replace the supervisor if it was killed."""
        for target in (self.serve_forever, self._poll_log):
            threading.Thread(target=target, daemon=True).start()
        self._directory.daemon_file.write_text(json.dumps(self.endpoint_info._asdict()))
        if sys.stdin.buffer.read() == DAEMON_STOP_REQUEST:
            self._projector.save_snapshots()
        else:
            while os.getppid() == supervisor_pid:  # an exiting process may close its pipe before it releases its locks
                time.sleep(POLL_INTERVAL_S)
            replace_killed_supervisor(self._directory)

    def handle_projection_request(self, scenes: list[str]) -> dict[str, Any]:
        """Project `scenes` and return the reply. The client holds the graph lock, so this does not take it."""
        error_fields = {}
        try:
            self._projector.catch_up(scenes)
        except Exception as error:
            if not isinstance(error, SceneMemError | OSError):
                _logger.exception("Projection failed")
            type_names = (name for name, error_type in ERROR_TYPES.items() if isinstance(error, error_type))
            error_fields = {"error": next(type_names, SceneMemError.__name__), "message": str(error) or repr(error)}
        return {"notices": [warning for scene in scenes for warning in self._warnings.pop(scene, ())], **error_fields}

    def _poll_log(self) -> None:
        worker, last_busy_at = ProjectionWorker(self._store), time.monotonic()
        while True:
            if worker.try_project_pending():
                last_busy_at = time.monotonic()
            elif time.monotonic() > last_busy_at + SAVE_WHEN_IDLE_S:
                self._projector.save_snapshots()
            time.sleep(LOG_POLL_INTERVAL_S)


class _ProjectionRequestHandler(StreamRequestHandler):
    disable_nagle_algorithm = True
    server: ProjectorDaemon

    def handle(self) -> None:
        with suppress(OSError, ValueError, TypeError, KeyError):  # the client disconnected, or sent a malformed request
            while request := json.loads(self.rfile.readline(MAX_REQUEST_BYTES)):
                if not secrets.compare_digest(request["token"], self.server.endpoint_info.token):
                    return
                is_ping = request["scenes"] is None
                reply = {} if is_ping else self.server.handle_projection_request(request["scenes"])
                self.wfile.write(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    tune_interpreter_for_folding()
    ProjectorDaemon(Path(sys.argv[1])).run(supervisor_pid=os.getsid(0))  # it leads the session
    os._exit(0)  # other threads may be blocked on a server that has stopped
