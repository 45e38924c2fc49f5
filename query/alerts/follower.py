"""A consumer of a scene's change feed."""

import logging
import time
from collections import deque
from collections.abc import Collection
from typing import Self

from scenemem.cypher.retry import RetryableError
from scenemem.errors import SceneMemError
from scenemem.query.alerts.feed import ChangeFeed
from scenemem.query.alerts.filters import ObjectFilter
from scenemem.query.alerts.journal import ChangeKind
from scenemem.query.alerts.notifications import ConfirmedChange, build_change

MAX_CONSUMER_NAME_LENGTH = 200

_logger = logging.getLogger("scenemem")


class ChangeFollower:
    """Iterates over a scene's changes as they are confirmed, each once. Not thread-safe.

    A `consumer`'s offset is stored when the next change is requested, and when a `with` block ends without an
    exception. A change that was being processed during a crash is therefore delivered again.

    Args:
        feed: The scene's feed.
        object_filter: Selects objects.
        kinds: Selects kinds of change. The default is all.
        since_ms: Selects the changes detected after this time.
        after: Start after this offset. The default is the consumer's offset, else 0 with `since_ms`, else now.
        consumer: The name under which the offset is stored.
        timeout_s: Iteration stops after this long without a change. The default is never.
    """

    def __init__(
        self,
        feed: ChangeFeed,
        object_filter: ObjectFilter,
        *,
        kinds: Collection[ChangeKind] | None = None,
        since_ms: int | None = None,
        after: int | None = None,
        consumer: str | None = None,
        timeout_s: float | None = None,
    ) -> None:
        if consumer is not None and not (0 < len(consumer) <= MAX_CONSUMER_NAME_LENGTH and consumer.isprintable()):
            raise SceneMemError(
                f"consumer must be 1 to {MAX_CONSUMER_NAME_LENGTH} printable characters, got {consumer!r:.250}"
            )
        if timeout_s is not None and not timeout_s >= 0:
            raise SceneMemError(f"timeout_s must be at least 0, got {timeout_s}")
        self._feed, self._filter, self._kinds, self._since_ms = feed, object_filter, kinds, since_ms
        self._consumer, self._timeout_s = consumer, timeout_s
        self._buffer: deque[ConfirmedChange] = deque()
        current_offset = feed.read_current_offset()
        self._stored_offset = feed.journal.read_consumer_offset(consumer) if consumer else None
        if after is None:
            default_offset = current_offset if since_ms is None else 0
            after = default_offset if self._stored_offset is None else self._stored_offset
        elif not 0 <= after <= (head := feed.journal.read_head()):
            raise SceneMemError(f"after must be an offset from this store's feed, from 0 to {head}, got {after}")
        self._read_offset = after
        self.commit_offset()

    @property
    def offset(self) -> int:
        """The value of `after` that resumes with the first change that has not been returned."""
        return self._buffer[0].offset - 1 if self._buffer else self._read_offset

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> ConfirmedChange:
        deadline = None if self._timeout_s is None else time.monotonic() + self._timeout_s
        self.commit_offset()
        while not self._buffer:
            try:
                self._buffer.extend(self.poll_changes())
            except RetryableError as error:
                if deadline is not None and time.monotonic() >= deadline:
                    raise
                _logger.warning(f"Waiting for the graph: {error}")
            if not self._buffer:
                self.commit_offset()
                if deadline is not None and time.monotonic() >= deadline:
                    raise StopIteration
                time.sleep(self._feed.config.poll_interval_s)
        return self._buffer.popleft()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None:
            self.commit_offset()

    def poll_changes(self) -> list[ConfirmedChange]:
        """Return the next page of changes without waiting for one, and without storing the consumer's offset."""
        feed, changes = self._feed, list(self._buffer)
        self._buffer.clear()
        if not changes:
            feed.update_journal()
        while not changes and (page := feed.journal.read_entries(self._read_offset, feed.config.page_size)):
            entries = self._filter.select_entries(
                [
                    (offset, entry)
                    for offset, entry in page
                    if (self._kinds is None or entry.kind in self._kinds)
                    and (self._since_ms is None or entry.time > self._since_ms)
                ]
            )
            changes = [build_change(feed.store, feed.scene, offset, entry) for offset, entry in entries]
            self._read_offset = page[-1][0]
        return changes

    def commit_offset(self) -> None:
        """Store the consumer's offset: every change returned so far has been processed."""
        if self._consumer and self._stored_offset != self.offset:
            self._feed.journal.save_consumer_offset(self._consumer, self.offset)
            self._stored_offset = self.offset
