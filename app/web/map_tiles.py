"""The page's dense map: a quadtree of tiles over the submaps, which are fused on demand and cached on disk."""

import hashlib
import logging
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenemem.memory.keyframes import StoredKeyframe
from scenemem.memory.log import LOG_START
from scenemem.memory.store import Store
from scenemem.query.export.dense_map import SubmapCell, list_observed_cells
from scenemem.query.scene_keyframes import KEYFRAME_ORDER, SceneKeyframeCache
from scenemem.web.map_history import (
    POINT_DTYPE,
    MapHistoryConfig,
    add_batch,
    generate_detail_levels,
    roll_back,
    split_into_batches,
)
from scenemem.web.map_tile_files import ArrayFiles

FILE_FORMAT_VERSION = 1  # increment it when the fusion or the files change
MAX_LEVEL = 6  # a tile of level L has 2**L submaps along each side

_logger = logging.getLogger("scenemem")


@dataclass(frozen=True, slots=True)
class MapTileConfig:
    history: MapHistoryConfig = MapHistoryConfig()
    step_duration_s: float = 1.0  # of the work in one `update_index`, which finishes the batch in progress
    keyframes_per_scan: int = 256  # that are assigned to submaps before those are fused


class _FusedSubmap(NamedTuple):
    """The header of a submap's file."""

    batches: list[list[int]]  # keyframe ids
    heights: list[float]  # the minimum and maximum z, or nothing if it has no points
    version: str


class MapTileBuilder:
    """Thread-safe. A keyframe's id is a hash of its images, pose and time, so a keyframe that moves is another one.

    A submap is served only while all keyframes that were fused into it are in the scene.
    """

    def __init__(self, store: Store, scene: str, config: MapTileConfig = MapTileConfig()) -> None:
        self._store, self._scene, self._config = store, scene, config
        self._files, self._lock = ArrayFiles(store, scene), threading.Lock()
        self._reset()

    def _reset(self) -> None:
        self._keyframe_cache, self._head = SceneKeyframeCache(self._store, self._scene), LOG_START
        self._ids: dict[StoredKeyframe, int] = {}
        self._keyframes: dict[int, StoredKeyframe] = {}
        self._unscanned_ids: set[int] = set()
        self._cells: dict[int, list[SubmapCell]] = defaultdict(list)  # by keyframe id
        for table in self._files.load_arrays("cells", "table") or ():
            for keyframe_id, x, y in table.tolist():
                self._cells[keyframe_id].append((x, y))
        self._members: dict[SubmapCell, set[int]] = defaultdict(set)
        self._fused: dict[SubmapCell, _FusedSubmap] = {}
        self._pending_cells: dict[SubmapCell, None] = {}  # a queue, so that a growing submap starves no other
        self._version = uuid.uuid4().hex

    def update_index(self, since: str | None = None) -> dict[str, Any]:
        """Do one step of the pending work, and list the submaps unless the index still has the version `since`."""
        with self._lock:
            self._synchronize_keyframes()
            deadline = time.monotonic() + self._config.step_duration_s
            while self._pending_cells or self._unscanned_ids:
                if self._pending_cells:
                    self._fuse_submap(next(iter(self._pending_cells)), deadline)
                else:
                    self._scan_keyframes()
                if time.monotonic() >= deadline:
                    break
            index: dict[str, Any] = {"version": self._version, "more": bool(self._pending_cells or self._unscanned_ids)}
            if since != self._version:
                fusion = self._config.history.fusion
                index |= {"side": fusion.submap_side_m, "voxel_size": fusion.voxel_size_m, "max_level": MAX_LEVEL}
                index["submaps"] = [
                    {"x": x, "y": y, "version": version, "min_z": heights[0], "max_z": heights[1]}
                    for (x, y), (_, heights, version) in self._fused.items()
                    if heights
                ]
            return index

    def read_tile(self, level: int, x: int, y: int, min_z: float = -np.inf, max_z: float = np.inf) -> bytes:
        """Return a tile's vertices from `min_z` to below `max_z`, relative to the origin of its first submap."""
        with self._lock:
            self._synchronize_keyframes()
            parts = []
            for cell in sorted(cell for cell in self._fused if (cell[0] >> level, cell[1] >> level) == (x, y)):
                arrays = self._files.load_arrays(_get_file_name(cell), "ids", f"level{level}")
                if arrays is None or not self._members[cell].issuperset(arrays[0].tolist()):
                    self._set_fused_submap(cell, None)  # the file is corrupted, or another process has replaced it
                    self._pending_cells[cell] = None
                    continue
                heights = arrays[1]["position"][:, 2]
                vertices = arrays[1][(min_z <= heights) & (heights < max_z)]
                offset = cell[0] - (x << level), cell[1] - (y << level)
                vertices["position"] += self._config.history.fusion.get_origin(offset)
                parts.append(vertices.tobytes())
            return b"".join(parts)

    def _synchronize_keyframes(self) -> None:
        """Apply the keyframes that were added to the scene or removed from it since the last call."""
        if self._fused and not self._files.directory.exists():
            self._reset()
        if (head := self._store.log.get_head(self._scene)) == self._head:
            return
        self._ids = {
            keyframe: self._ids.get(keyframe) or self._compute_id(keyframe)
            for keyframe in self._keyframe_cache.read_keyframes()
        }
        previous, self._keyframes = self._keyframes, {value: key for key, value in self._ids.items()}
        added_ids, removed_ids = self._keyframes.keys() - previous.keys(), previous.keys() - self._keyframes.keys()
        self._unscanned_ids = (self._unscanned_ids - removed_ids) | (added_ids - self._cells.keys())
        self._update_members(added_ids, removed_ids)
        self._head = head

    def _compute_id(self, keyframe: StoredKeyframe) -> int:
        pose = (keyframe.world_from_camera * 1e4).round().astype(np.int64).tolist()
        fields = FILE_FORMAT_VERSION, self._config.history, KEYFRAME_ORDER(keyframe), keyframe.images, pose
        return int.from_bytes(hashlib.blake2b(repr(fields).encode(), digest_size=8).digest(), signed=True)

    def _update_members(self, added_ids: Iterable[int], removed_ids: Iterable[int] = ()) -> None:
        changed_cells = set()
        for keyframe_ids, update in ((added_ids, set.add), (removed_ids, set.discard)):
            for keyframe_id in keyframe_ids:
                for cell in self._cells.get(keyframe_id, ()):
                    update(self._members[cell], keyframe_id)
                    changed_cells.add(cell)
        for cell in changed_cells:
            submap = self._fused.get(cell) or self._load_header(cell)
            is_valid = submap and all(map(self._members[cell].issuperset, submap.batches))
            self._set_fused_submap(cell, submap if is_valid else None)
            is_complete = submap and is_valid and sum(map(len, submap.batches)) == len(self._members[cell])
            if self._members[cell] and not is_complete:
                self._pending_cells[cell] = None
            else:
                self._pending_cells.pop(cell, None)

    def _scan_keyframes(self) -> None:
        """Assign the oldest unscanned keyframes to their submaps, and store that, since it needs their depth images."""
        keyframe_ids = sorted(self._unscanned_ids, key=lambda key: self._keyframes[key].time)
        keyframe_ids = keyframe_ids[: self._config.keyframes_per_scan]
        for keyframe_id in keyframe_ids:
            keyframe = self._keyframes[keyframe_id]
            try:
                keyframe.load_colour()
                keyframe.load_depth().compute_surface()
            except (OSError, ValueError) as error:
                _logger.warning(f"The map omits keyframe {keyframe.seq} of session {keyframe.session!r}: {error}")
            else:
                self._cells[keyframe_id] = list_observed_cells(keyframe, self._config.history.fusion)
        self._cells = {key: cells for key, cells in self._cells.items() if key in self._keyframes}
        table = np.array([(key, *cell) for key, cells in self._cells.items() for cell in cells], np.int64)
        self._files.save_arrays("cells", {"table": table}, self._head)
        self._unscanned_ids.difference_update(keyframe_ids)
        self._update_members(keyframe_ids)

    def _fuse_submap(self, cell: SubmapCell, deadline: float) -> None:
        """Roll the submap back to its first batch that changed, then fuse batches until `deadline`, at least one."""
        config, name = self._config.history, _get_file_name(cell)
        keyframes = sorted((self._keyframes[key] for key in self._members[cell]), key=KEYFRAME_ORDER)
        batches = split_into_batches(keyframes, config)
        batch_ids = [[self._ids[keyframe] for keyframe in batch] for batch in batches]
        points, count = np.empty(0, POINT_DTYPE), 0
        if arrays := self._files.load_arrays(name, "ids", "batch_sizes", "points"):
            pairs = zip(_split_ids(*arrays[:2]), batch_ids, strict=False)
            count = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            points = roll_back(arrays[2], count)
        for batch in batches[count:]:
            if not all(self._store.log.get_image_size(self._scene, keyframe.images.depth) for keyframe in batch):
                self._reset()  # it was pruned, which the log's head does not show
                self._synchronize_keyframes()
                return
            points, count = add_batch(points, batch, count, config.fusion.get_origin(cell), config), count + 1
            if time.monotonic() >= deadline:
                break
        heights = points["vertex"]["position"][:, 2].astype(float).round(2)
        height_range = [float(heights.min()), float(heights.max())] if len(points) else []
        submap = _FusedSubmap(batch_ids[:count], height_range, uuid.uuid4().hex[:8])
        levels = islice(generate_detail_levels(points, config.fusion.voxel_size_m), MAX_LEVEL + 1)
        content = {f"level{level}": vertices for level, vertices in enumerate(levels)}
        content |= {"ids": np.concatenate(submap.batches), "batch_sizes": np.array(list(map(len, submap.batches)))}
        content |= {"points": points, "heights": np.array(submap.heights), "version": np.array(submap.version)}
        self._files.save_arrays(name, content, self._head)
        self._set_fused_submap(cell, submap)
        if count == len(batches):
            del self._pending_cells[cell]

    def _load_header(self, cell: SubmapCell) -> _FusedSubmap | None:
        if arrays := self._files.load_arrays(_get_file_name(cell), "ids", "batch_sizes", "heights", "version"):
            return _FusedSubmap(_split_ids(*arrays[:2]), arrays[2].tolist(), arrays[3].item())
        return None

    def _set_fused_submap(self, cell: SubmapCell, submap: _FusedSubmap | None) -> None:
        if self._fused.pop(cell, None) != submap:
            self._version = uuid.uuid4().hex
        if submap:
            self._fused[cell] = submap


def _get_file_name(cell: SubmapCell) -> str:
    return f"{cell[0]}_{cell[1]}"


def _split_ids(ids: NDArray[np.int64], batch_sizes: NDArray[np.int64]) -> list[list[int]]:
    return [batch.tolist() for batch in np.split(ids, batch_sizes.cumsum()[:-1])]
