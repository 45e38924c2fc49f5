"""The layout of the private server's directory, and the server state that its files record."""

import fcntl
import hashlib
from contextlib import suppress
from pathlib import Path

from scenemem.cypher.server import ServerAddress
from scenemem.memory.fold import FOLD_VERSION

USER = "neo4j"
DATABASE = "neo4j"
START_TIMEOUT_S = 600.0  # allows for crash recovery of a large graph on a slow, busy machine
STOP_TIMEOUT_S = 20.0


class ServerDirectory:
    """The processes hold file locks, so a stale pid or a copied store never appears to be running."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.liveness_lock = path / "alive.lock"  # held by the JVM, and by the supervisor that launched it
        self.supervisor_lock = path / "supervisor.lock"  # held by the supervisor alone
        self.control_lock = path / "changing.lock"  # held while starting or stopping the server
        self.pid_file = path / "pid"  # the JVM's
        self.supervisor_pid_file = path / "supervisor.pid"
        self.ready_file = path / "ready"  # the port and this directory's path, once serving; each client touches it
        self.daemon_file = path / "resident"  # exists if a projector daemon is enabled, and holds its endpoint
        self.password_file = path / "password"
        self.data_directory = path / "data"
        self.checksum_file = path / "checksum"  # of the database files; exists only while the server is stopped
        self.log_file = path / "output.log"

    def is_server_alive(self) -> bool:
        """Return whether the JVM or its supervisor is running."""
        return _is_locked(self.liveness_lock) or _is_locked(self.supervisor_lock)

    def is_server_orphaned(self) -> bool:
        """Return whether the JVM has outlived its supervisor."""
        return not _is_locked(self.supervisor_lock) and _is_locked(self.liveness_lock)

    def write_checksum(self) -> None:
        self.checksum_file.write_bytes(self._compute_checksum())

    def consume_checksum(self) -> bool:
        """Delete the checksum file, and return whether the database matches it. Neo4j does not detect bit flips."""
        try:
            expected = self.checksum_file.read_bytes()
            self.checksum_file.unlink()
            return expected == self._compute_checksum()
        except FileNotFoundError:
            return False

    def _compute_checksum(self) -> bytes:
        # Includes FOLD_VERSION: resetting another version's database is faster than deleting its nodes.
        digest = hashlib.sha256(b"%d" % FOLD_VERSION)
        for path in [self.password_file, *sorted(path for path in self.data_directory.rglob("*") if path.is_file())]:
            with path.open("rb") as file:
                digest.update(bytes(path.relative_to(self.path)) + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest().encode()

    def make_address(self, port: int) -> ServerAddress:
        return ServerAddress(f"bolt://127.0.0.1:{port}", USER, self.password_file.read_text(), DATABASE)

    def publish_port(self, port: int) -> None:
        self.ready_file.write_bytes(b"%d %b" % (port, bytes(self.path)))

    def read_port(self) -> int | None:
        """Return the port that the last server published for this directory. That server may have exited."""
        try:
            port, _, path = self.ready_file.read_bytes().partition(b" ")
        except FileNotFoundError:
            return None
        return int(port) if path == bytes(self.path) else None  # otherwise the store was moved, and its server stops

    def read_address(self) -> ServerAddress | None:
        """Return the running server's address, or None if it is not serving or has lost its supervisor."""
        with suppress(FileNotFoundError):
            if (port := self.read_port()) and _is_locked(self.supervisor_lock):
                return self.make_address(port)
        return None


def _is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
