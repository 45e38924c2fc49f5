"""A submap of the dense map over time: each point has the interval in which it is shown, so the page can filter it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.keyframes import StoredKeyframe
from scenemem.query.export.dense_map import DenseMapConfig, find_removals, fuse_voxels, sum_by_group

NEVER = 2**32 - 1  # as a time or a batch index
NORMAL_SCALE = 127
# What the page receives: map/point-layer.js has the same layout. Times are Unix seconds, rounded down.
VERTEX_DTYPE = np.dtype(
    [("position", "<f4", 3), ("since", "<u4"), ("until", "<u4"), ("colour", "u1", 4), ("normal", "i1", 4)]
)
POINT_DTYPE = np.dtype(
    [("vertex", VERTEX_DTYPE), ("key", "<i8"), ("weight", "<f4"), ("added_by", "<u4"), ("removed_by", "<u4")]
)

Points = NDArray[Any]  # (N,) of POINT_DTYPE. `added_by` and `removed_by` are batch indices
Vertices = NDArray[Any]  # (N,) of VERTEX_DTYPE


@dataclass(frozen=True, slots=True)
class MapHistoryConfig:
    fusion: DenseMapConfig = DenseMapConfig(estimate_normals=True)
    max_batch_keyframes: int = 24  # a batch that grows is fused again, so this bounds the cost of a new keyframe
    max_batch_gap_s: float = 60.0  # between consecutive keyframes
    # A batch replaces a point that it measures with this multiple of the point's weight.
    better_view_weight_ratio: float = 2.0
    # It also replaces one of an earlier visit whose colour has changed, unless its own view is far worse.
    min_visit_interval_s: float = 600.0
    min_colour_difference: float = 48.0  # in any sRGB channel
    min_recolour_weight_ratio: float = 0.05


def split_into_batches(keyframes: Sequence[StoredKeyframe], config: MapHistoryConfig) -> list[list[StoredKeyframe]]:
    """`keyframes` are oldest first. Appending one changes at most the last batch."""
    batches: list[list[StoredKeyframe]] = []
    for keyframe in keyframes:
        is_full = not batches or len(batches[-1]) == config.max_batch_keyframes
        if is_full or keyframe.time - batches[-1][-1].time > config.max_batch_gap_s:
            batches.append([])
        batches[-1].append(keyframe)
    return batches


def add_batch(
    points: Points, batch: Sequence[StoredKeyframe], batch_index: int, origin: Floats, config: MapHistoryConfig
) -> Points:
    """Return `points` after the keyframes `batch`. An existing point only ends, so `roll_back` is exact."""
    times = np.array([*(min(keyframe.time, NEVER - 1) for keyframe in batch), NEVER]).astype(np.uint32)
    points, added = points.copy(), _fuse_batch(batch, batch_index, times, origin, config.fusion)
    old_rows, new_rows = (np.flatnonzero(rows["removed_by"] == NEVER) for rows in (points, added))
    _, old_matches, new_matches = np.intersect1d(points["key"][old_rows], added["key"][new_rows], True, True)
    unmeasured = np.delete(old_rows, old_matches)
    old_rows, new_rows = old_rows[old_matches], new_rows[new_matches]
    is_replaced = _is_replaced(points[old_rows], added[new_rows], config)
    vertices = points["vertex"]
    vertices["until"][old_rows[is_replaced]] = added["vertex"]["since"][new_rows[is_replaced]]
    vertices["until"][unmeasured] = times[
        find_removals(batch, vertices["position"][unmeasured] + origin, config.fusion)
    ]
    points["removed_by"][(vertices["until"] != NEVER) & (points["removed_by"] == NEVER)] = batch_index
    return np.concatenate([points, np.delete(added, new_rows[~is_replaced])])


def roll_back(points: Points, batch_count: int) -> Points:
    """Return `points` as they were after the first `batch_count` batches."""
    points = points[points["added_by"] < batch_count]
    is_restored = points["removed_by"] >= batch_count
    points["removed_by"][is_restored] = points["vertex"]["until"][is_restored] = NEVER
    return points


def generate_detail_levels(points: Points, voxel_size_m: float) -> Iterator[Vertices]:
    """Yield the vertices of level 0, 1, 2 and so on. Each level doubles the voxel size."""
    while True:
        yield points["vertex"]
        points = _downsample(points, voxel_size_m := 2 * voxel_size_m)


def _fuse_batch(
    batch: Sequence[StoredKeyframe], batch_index: int, times: NDArray[np.uint32], origin: Floats, config: DenseMapConfig
) -> Points:
    voxels = fuse_voxels(batch, origin, config)
    points = np.zeros(len(voxels.keys), POINT_DTYPE)
    points["key"], points["weight"], points["added_by"] = voxels.keys, voxels.colour_weights, batch_index
    points["removed_by"] = np.where(voxels.removals < 0, NEVER, batch_index)
    vertices = points["vertex"]
    vertices["position"], vertices["colour"][:, :3] = voxels.points, voxels.colours.round()
    vertices["normal"][:, :3] = NORMAL_SCALE * voxels.normals
    vertices["since"], vertices["until"] = times[voxels.first_hits], times[voxels.removals]
    return points[(voxels.removals < 0) | (voxels.first_hits < voxels.last_hits)]  # the others are outliers


def _is_replaced(old: Points, new: Points, config: MapHistoryConfig) -> NDArray[np.bool_]:
    ratios, old_vertices, new_vertices = new["weight"] / old["weight"], old["vertex"], new["vertex"]
    is_recoloured = (
        (new_vertices["since"].astype(float) - old_vertices["since"] >= config.min_visit_interval_s)
        & (np.abs(new_vertices["colour"].astype(int) - old_vertices["colour"]).max(1) >= config.min_colour_difference)
        & (ratios >= config.min_recolour_weight_ratio)
    )
    return np.asarray(is_recoloured | (ratios >= config.better_view_weight_ratio))


def _downsample(points: Points, voxel_size_m: float) -> Points:
    """Average the points of each voxel that one batch removed, or none. Drop a removed one that is alone, as noise."""
    if not len(points):
        return points
    vertices = points["vertex"]
    cells = np.floor(vertices["position"] / voxel_size_m).astype(np.int64)
    columns = [np.unique(column, return_inverse=True)[1] for column in (*cells.T, points["removed_by"])]
    keys = np.ravel_multi_index(columns, [column.max() + 1 for column in columns])
    _, first_rows, groups, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    merged_points = points[first_rows]
    merged = merged_points["vertex"]
    for name in ("position", "colour", "normal"):
        merged[name] = sum_by_group(vertices[name], groups, len(counts)) / counts[:, None]
    np.minimum.at(merged["since"], groups, vertices["since"])
    np.maximum.at(merged["until"], groups, vertices["until"])
    return merged_points.compress((counts > 1) | (merged_points["removed_by"] == NEVER))
