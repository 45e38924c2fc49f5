"""Fuses keyframes into a coloured point cloud, one submap at a time, so that memory does not grow with the scene."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from scenemem.memory.geometry.arrays import Floats, Mask
from scenemem.memory.geometry.depth_comparison import CROSS_SESSION_TOLERANCE, compare_points
from scenemem.memory.geometry.visibility import DepthTolerance
from scenemem.memory.keyframes import StoredKeyframe

NO_COLOUR = (160, 160, 160)
NO_COLOUR_WEIGHT = 1e-3  # of a keyframe without colour, so that any other view decides a voxel's colour
MAX_PENDING_POINTS = 2**19  # that wait to be merged into a submap's voxels
MAX_REACH_M = 100.0  # from the camera. It bounds the submaps of a keyframe with implausible intrinsics

SubmapCell = tuple[int, int]  # a submap's column and row


@dataclass(frozen=True, slots=True)
class DenseMapConfig:
    voxel_size_m: float = 0.03
    submap_side_voxels: int = 160  # in x and y. A submap spans every height
    tolerance: DepthTolerance = CROSS_SESSION_TOLERANCE
    estimate_normals: bool = False

    @property
    def submap_side_m(self) -> float:
        return self.voxel_size_m * self.submap_side_voxels

    def get_origin(self, cell: SubmapCell) -> Floats:
        return np.array([cell[0] * self.submap_side_m, cell[1] * self.submap_side_m, 0.0])


class Submap(NamedTuple):
    origin: Floats  # (3,) in the scene frame
    points: NDArray[np.float32]  # (N, 3) relative to `origin`, which keeps float32 exact far from the scene's origin
    colours: NDArray[np.uint8]  # (N, 3) sRGB


class FusedVoxels(NamedTuple):
    """Every voxel of a submap that some keyframes measured. The indices refer to those keyframes."""

    keys: NDArray[np.int64]  # (N,) sorted
    points: Floats  # (N, 3) relative to the submap's origin
    colours: Floats  # (N, 3) sRGB
    colour_weights: Floats  # (N,) higher for nearer and more views
    normals: Floats  # (N, 3), or (N, 0) without `estimate_normals`. Shorter than 1 where the views disagree
    first_hits: NDArray[np.intp]  # (N,) the index of the oldest keyframe that measured each
    last_hits: NDArray[np.intp]  # (N,) and of the newest
    removals: NDArray[np.intp]  # (N,) and of the keyframe that shows it as free space, or -1


class _Voxels(NamedTuple):
    keys: NDArray[np.int64]
    sums: Floats  # (N, 8 or 11): x, y, z, their weight, red, green, blue, their weight, and the normal
    first_hits: NDArray[np.intp]
    last_hits: NDArray[np.intp]


def fuse_submaps(keyframes: Sequence[StoredKeyframe], config: DenseMapConfig = DenseMapConfig()) -> Iterator[Submap]:
    """Yield the surfaces of `keyframes`, which are oldest first, except those that a newer one shows as free space."""
    keyframes_by_cell = defaultdict(list)
    for keyframe in keyframes:
        for cell in list_observed_cells(keyframe, config):
            keyframes_by_cell[cell].append(keyframe)
    for cell, members in sorted(keyframes_by_cell.items()):
        voxels = fuse_voxels(members, origin := config.get_origin(cell), config)
        if (is_kept := voxels.removals < 0).any():
            points, colours = voxels.points[is_kept], voxels.colours[is_kept]
            yield Submap(origin, points.astype(np.float32), colours.round().astype(np.uint8))


def list_observed_cells(keyframe: StoredKeyframe, config: DenseMapConfig) -> list[SubmapCell]:
    """Return the submaps in which `keyframe` may show a surface or free space."""
    points = np.vstack([keyframe.load_depth().back_project(), keyframe.position])
    cells = points.clip(keyframe.position - MAX_REACH_M, keyframe.position + MAX_REACH_M)[:, :2] / config.submap_side_m
    (min_x, min_y), (max_x, max_y) = np.floor([cells.min(axis=0), cells.max(axis=0)]).astype(int).tolist()
    return list(product(range(min_x, max_x + 1), range(min_y, max_y + 1)))


def fuse_voxels(keyframes: Sequence[StoredKeyframe], origin: Floats, config: DenseMapConfig) -> FusedVoxels:
    """Fuse `keyframes`, which are oldest first, in the submap at `origin`."""
    batches: list[_Voxels] = []
    for index, keyframe in enumerate(keyframes):
        batches.append(_sample_keyframe(keyframe, index, origin, config))
        if sum(len(batch.keys) for batch in batches[1:]) > MAX_PENDING_POINTS:
            batches = [_merge_voxels(batches)]
    keys, sums, first_hits, last_hits = _merge_voxels(batches)
    points, colours, normals = sums[:, :3] / sums[:, 3:4], sums[:, 4:7] / sums[:, 7:8], sums[:, 8:] / sums[:, 3:4]
    session_ids = np.unique([keyframe.session for keyframe in keyframes], return_inverse=True)[1]
    # What only one keyframe measured is an outlier if any view of that session contradicts it, even an older one.
    outlier_session_ids = np.where(first_hits == last_hits, session_ids[last_hits], -1)
    removals = find_removals(
        keyframes,
        points + origin,
        config,
        lambda index: (last_hits < index) | (outlier_session_ids == session_ids[index]),
    )
    return FusedVoxels(keys, points, colours, sums[:, 7], normals, first_hits, last_hits, removals)


def find_removals(
    keyframes: Sequence[StoredKeyframe],
    points: Floats,
    config: DenseMapConfig,
    select_tested: Callable[[int], Mask | bool] = lambda _: True,
) -> NDArray[np.intp]:
    """Return the index of the first keyframe that shows each of the (N, 3) scene `points` as free space, or -1.

    `select_tested` takes a keyframe's index, and returns which points it is compared with.
    """
    removals = np.full(len(points), -1, np.intp)
    for index, keyframe in enumerate(keyframes):
        if len(tested := np.flatnonzero((removals < 0) & select_tested(index))):
            removals[tested[compare_points(keyframe.load_depth(), points[tested], config.tolerance)[1]]] = index
    return removals


def _sample_keyframe(keyframe: StoredKeyframe, index: int, origin: Floats, config: DenseMapConfig) -> _Voxels:
    """Return an entry for each pixel inside the submap, weighted by its inverse squared depth."""
    view, side = keyframe.load_depth(), config.submap_side_voxels
    points = view.back_project() - origin
    cells = np.floor(points / config.voxel_size_m).astype(np.int64)
    inside = np.flatnonzero((cells[:, 0] >= 0) & (cells[:, 0] < side) & (cells[:, 1] >= 0) & (cells[:, 1] < side))
    pixels = np.flatnonzero(view.depth > 0)[inside]
    values = np.ones((len(pixels), 11 if config.estimate_normals else 8))
    values[:, :3], values[:, 4:7] = points[inside], NO_COLOUR
    if len(pixels) and (colour := keyframe.load_colour()) is not None:
        resized = Image.fromarray(colour).resize(view.depth.shape[::-1], Image.Resampling.BOX)
        values[:, 4:7] = np.asarray(resized).reshape(-1, 3)[pixels]
    else:
        values[:, 4:8] *= NO_COLOUR_WEIGHT
    if len(pixels) and config.estimate_normals:
        values[:, 8:] = np.nan_to_num(view.compute_surface()[1].reshape(-1, 3)[pixels]) @ view.rotation.T
    hits = np.full(len(pixels), index)
    sums = values / view.depth.ravel()[pixels, None] ** 2
    return _Voxels(cells[inside] @ (1, side, side * side), sums, hits, hits)


def _merge_voxels(batches: list[_Voxels]) -> _Voxels:
    """`batches` are oldest first."""
    keys, sums, first_hits, last_hits = map(np.concatenate, zip(*batches, strict=True))
    unique_keys, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    merged_hits = np.zeros(len(unique_keys), np.intp)
    np.maximum.at(merged_hits, inverse, last_hits)
    return _Voxels(unique_keys, sum_by_group(sums, inverse, len(unique_keys)), first_hits[first_rows], merged_hits)


def sum_by_group(values: Floats, group_indices: NDArray[np.intp], group_count: int) -> Floats:
    """Return the (group_count, K) sums of the (N, K) `values`."""
    return np.array([np.bincount(group_indices, column, group_count) for column in values.T], float).T
