"""Writes one scene's graph. Every transaction advances the scene's checkpoint by compare-and-set.

The statements use index hints. The large ones also set `replan=skip`, since Neo4j would otherwise keep replanning
them while a new graph grows. The small ones do not: parsing that option on each run costs more than it saves.
No statement touches another scene's nodes, so the writers of two scenes never contend.
"""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from scenemem.cypher.client import GraphClient, Transaction
from scenemem.cypher.results import Rows
from scenemem.cypher.retry import RetryableError
from scenemem.errors import SceneMemError
from scenemem.memory.fold import FOLD_VERSION
from scenemem.memory.locks import lock_file
from scenemem.memory.log import EventLog
from scenemem.memory.permissions import PRIVATE_DIRECTORY_MODE
from scenemem.memory.projector.checkpoint import INCOMPLETE_OFFSET, Checkpoint
from scenemem.memory.projector.config import WriterConfig
from scenemem.memory.projector.snapshots import get_snapshot_path
from scenemem.memory.projector.write_plan import WriteStatement, plan_writes
from scenemem.memory.rows.diff import TableDiff


class SceneWriter:
    def __init__(
        self, log: EventLog, graph: GraphClient, scene: str, store_path: Path, config: WriterConfig = WriterConfig()
    ) -> None:
        self._log, self._graph, self._scene, self._config = log, graph, scene, config
        self._lock_path = get_snapshot_path(store_path, scene).with_suffix(".lock")
        self._lock_path.parent.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
        self.initial_checkpoint = Checkpoint.from_log_start(log)

    def lock_scene(self) -> AbstractContextManager[object]:
        """Serialise the scene's writers on this machine. Across machines, the compare-and-set does that."""
        return lock_file(self._lock_path, check_holder=True)

    def read_checkpoint(self, *, take_over: bool = False) -> Checkpoint:
        """Return the scene's checkpoint, creating one for a new scene.

        Raises:
            SceneMemError: Another program wrote nodes with this scene name; or, without `take_over`, the scene was
                projected from another log or by a newer fold version.
        """
        graph, scene = self._graph, self._scene
        rows = graph.read("project/checkpoint", scene=scene)
        if not rows:
            initial = self.initial_checkpoint._asdict()
            graph.write("project/claim_scene", scene=scene, to=initial, shared=not graph.server.is_private)
            rows = graph.read("project/checkpoint", scene=scene)
        if not rows or None in rows[0].values():
            raise SceneMemError(
                f"this Neo4j holds nodes of a scene {scene!r} that scenemem did not write: use another name"
            )
        checkpoint = Checkpoint(**rows[0])
        if checkpoint.log != self._log.id and not (take_over or graph.server.is_private):
            raise SceneMemError(
                f"scene {scene!r} in this Neo4j comes from another log. Use another database or scene name, "
                "or replace it with `scenemem replay --take-over`"
            )
        if checkpoint.fold > FOLD_VERSION and not take_over:
            raise SceneMemError(
                f"scene {scene!r} was projected by a newer scenemem (fold version {checkpoint.fold}, not"
                f" {FOLD_VERSION}): upgrade this one"
            )
        return checkpoint

    def write_diff(self, old: Checkpoint, new: Checkpoint, diff: TableDiff, head_offset: int) -> None:
        """Apply `diff`, stamp the changed nodes with `new.offset`, and advance the checkpoint from `old` to `new`.

        `head_offset` is the final offset of the series of writes that this one belongs to.
        """
        timestamps, objects, statements = plan_writes(diff)
        params = {"scene": self._scene, "offset": new.offset, "max_tombstones": self._config.max_tombstones}
        if old.offset and not statements and len(objects) <= self._config.max_statement_rows:
            self._check_advanced(
                self._graph.write(
                    "project/update_reobserved", **params, **timestamps, **_make_cas_params(old, new), rows=objects
                )
            )
            return
        has_updates = objects or any(timestamps.values())
        transactions = self._split_into_transactions(
            [WriteStatement("update_reobserved", objects), *statements] if has_updates else statements
        )
        # A diff that needs several transactions marks the scene as incomplete until the last one commits.
        # If this process dies in between, the next projector rebuilds the scene.
        incomplete = new._replace(offset=INCOMPLETE_OFFSET, checksum=secrets.randbits(32))
        for transaction_statements in transactions:
            target = new if transaction_statements is transactions[-1] else incomplete
            with self._advance_checkpoint(old, target) as transaction:
                if not old.offset:
                    transaction.run("project/reset_change_feed", scene=self._scene, head=head_offset)
                for name, rows, _ in transaction_statements:
                    cas_params = _make_cas_params(target, target)
                    transaction.run(f"project/{name}", **params, **timestamps, **cas_params, rows=rows)
                    timestamps = {table: [] for table in timestamps}  # the first statement has written them
            old = target

    def clear_scene(self, old: Checkpoint, *, remove: bool = False) -> None:
        """Delete the scene's nodes in batches, and with `remove` its Scene node too.

        If this is interrupted, the next projector finds an incomplete checkpoint and finishes the deletion.
        """
        incomplete, has_more = self.initial_checkpoint._replace(offset=INCOMPLETE_OFFSET), True
        max_size = self._config.max_transaction_size
        while has_more:
            with self._advance_checkpoint(old, incomplete) as transaction:
                [result] = transaction.run(
                    "project/delete_batch", scene=self._scene, max_nodes=max_size // 6, max_relationships=max_size
                )
            old, has_more = incomplete, result["has_more"]
        with self._advance_checkpoint(incomplete, self.initial_checkpoint) as transaction:
            if remove:
                transaction.run("project/drop_scene", scene=self._scene)

    def remove_scene(self) -> None:
        with self.lock_scene():
            self.clear_scene(self.read_checkpoint(), remove=True)

    def invalidate_scene(self, *, take_over: bool) -> None:
        """Mark the scene as incomplete, so that the next projector rebuilds it."""
        incomplete = self.initial_checkpoint._replace(offset=INCOMPLETE_OFFSET)
        with self.lock_scene(), self._advance_checkpoint(self.read_checkpoint(take_over=take_over), incomplete):
            pass

    @contextmanager
    def pause_projection(self) -> Iterator[int]:
        """Block every projector of this scene, and yield the log offset that the graph reflects."""
        with self.lock_scene(), ExitStack() as stack:
            if not self._log.database.is_private:  # other machines block on the Scene node's write lock
                transaction = stack.enter_context(self._graph.transaction())
                params = _make_cas_params(self.initial_checkpoint, self.initial_checkpoint)
                transaction.run("project/advance_checkpoint", scene=self._scene, **params)
            yield self.read_checkpoint().offset

    @contextmanager
    def _advance_checkpoint(self, old: Checkpoint, new: Checkpoint) -> Iterator[Transaction]:
        """Open a transaction that begins with the compare-and-set from `old` to `new`."""
        with self._graph.transaction() as transaction:
            self._check_advanced(
                transaction.run("project/advance_checkpoint", scene=self._scene, **_make_cas_params(old, new))
            )
            yield transaction

    def _check_advanced(self, rows: Rows) -> None:
        if not rows:
            raise RetryableError(f"another process is projecting scene {self._scene!r}")

    def _split_into_transactions(self, statements: list[WriteStatement]) -> list[list[WriteStatement]]:
        """Batch the statements' rows, in order, within `max_statement_rows` and `max_transaction_size`."""
        max_rows, max_size = self._config.max_statement_rows, self._config.max_transaction_size
        transactions: list[list[WriteStatement]] = [[]]
        size = 0
        for name, rows, row_size in statements:
            batch_rows = max(min(max_rows, max_size // row_size), 1)
            for start in range(0, max(len(rows), 1), batch_rows):  # update_reobserved may have timestamps but no rows
                batch = rows[start : start + batch_rows]
                if size and size + len(batch) * row_size > max_size:
                    transactions.append([])
                    size = 0
                transactions[-1].append(WriteStatement(name, batch))
                size += len(batch) * row_size
        return transactions


def _make_cas_params(expected: Checkpoint, new: Checkpoint) -> dict[str, object]:
    """Return the parameters of compare_and_set.cypher."""
    return {"from": list(expected), "to": new._asdict()}
