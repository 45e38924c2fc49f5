"""Oriented bounding boxes, many at a time. Boxes are upright: they rotate about z only."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scenemem.memory.geometry.arrays import Floats, Mask, make_yaw_rotation, transform_points
from scenemem.memory.geometry.boxes import POSITION_NOISE_M, BoxExtent


@dataclass(frozen=True, slots=True)
class OrientedBoxArray:
    """N boxes in the world frame."""

    centres: Floats  # (N, 3)
    sizes: Floats  # (N, 3): side lengths along each box's own axes
    yaws: Floats  # (N,)

    @classmethod
    def concatenate(cls, arrays: Sequence["OrientedBoxArray"]) -> Self:
        empty = (np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0))
        fields = ((boxes.centres, boxes.sizes, boxes.yaws) for boxes in arrays)
        return cls(*map(np.concatenate, zip(empty, *fields, strict=True)))

    def __getitem__(self, index: Any) -> "OrientedBoxArray":
        return OrientedBoxArray(self.centres[index], self.sizes[index], self.yaws[index])

    @property
    def bottoms(self) -> Floats:
        bottoms: Floats = self.centres[:, 2] - self.sizes[:, 2] / 2
        return bottoms

    @property
    def volumes(self) -> Floats:
        volumes: Floats = self._padded_sizes.prod(axis=1)
        return volumes

    @property
    def _padded_sizes(self) -> Floats:
        """Thin boxes are thickened for overlaps, since two detections of a flat object are never exactly coplanar."""
        return np.maximum(self.sizes, POSITION_NOISE_M)

    def compute_overlaps(self, others: "OrientedBoxArray") -> tuple[Floats, Floats]:
        """Return each pair's approximate intersection over union, and over the smaller volume. Both are (N, M)."""
        volumes, other_volumes = self.volumes[:, None], others.volumes
        intersections = np.minimum(self._bound_intersections(others), others._bound_intersections(self).T)
        unions = volumes + other_volumes - intersections
        return intersections / unions, intersections / np.minimum(volumes, other_volumes)

    def contains_points(self, points: Floats, margin_m: float = 0.0) -> Mask:
        """Return the (N, M) mask of the (M, 3) `points` that are inside each box, enlarged by `margin_m`."""
        offsets = np.abs(self.rotate_to_box_frames(points - self.centres[:, None]))
        return np.asarray((offsets <= self._padded_sizes[:, None] / 2 + margin_m).all(axis=-1))

    def transform(self, new_from_world: Floats) -> "OrientedBoxArray":
        """Apply a (4, 4) rigid transform. Boxes stay upright, so they take only its yaw."""
        yaw = np.arctan2(new_from_world[1, 0], new_from_world[0, 0])
        return OrientedBoxArray(transform_points(new_from_world, self.centres), self.sizes, self.yaws + yaw)

    def enclose(self, others: "OrientedBoxArray") -> "OrientedBoxArray":
        """Return, for each of `others`, the box around it and this one box. Each has this box's yaw."""
        rotation, yaws = make_yaw_rotation(self.yaws[0]), others.yaws - self.yaws
        length, width, height = others.sizes.T
        half_sizes = np.column_stack([*compute_enclosing_sides(length, width, np.cos(yaws), np.sin(yaws)), height]) / 2
        offsets = (others.centres - self.centres) @ rotation
        lower, upper = (
            np.minimum(offsets - half_sizes, -self.sizes / 2),
            np.maximum(offsets + half_sizes, self.sizes / 2),
        )
        return OrientedBoxArray(
            self.centres + (lower + upper) / 2 @ rotation.T, upper - lower, self.yaws.repeat(len(yaws))
        )

    def extend(self, downward_m: Floats, sideways_m: Floats) -> "OrientedBoxArray":
        """Grow each box down by (N,) `downward_m`, and along its own x and y by the signed (N, 2) `sideways_m`."""
        cos, sin = np.cos(self.yaws), np.sin(self.yaws)
        x, y = sideways_m.T
        translations = np.column_stack([x * cos - y * sin, x * sin + y * cos, -downward_m]) / 2
        growth = np.column_stack([np.abs(sideways_m), downward_m])
        return OrientedBoxArray(self.centres + translations, self.sizes + growth, self.yaws)

    def rotate_to_box_frames(self, vectors: Floats) -> Floats:
        """Rotate (N, ..., 3) world vectors, each into the axes of its box."""
        yaws = self.yaws.reshape(-1, *[1] * (vectors.ndim - 2))
        cos, sin = np.cos(yaws), np.sin(yaws)
        x, y, z = np.moveaxis(vectors, -1, 0)
        return np.stack([x * cos + y * sin, y * cos - x * sin, z], axis=-1)

    def _bound_intersections(self, others: "OrientedBoxArray") -> Floats:
        """Return an (N, M) upper bound: each box's intersection with the other's enclosing box in its own axes."""
        sizes, (length, width, height) = self._padded_sizes[:, None], others._padded_sizes.T
        yaws = others.yaws - self.yaws[:, None]
        footprints = compute_enclosing_sides(length, width, np.cos(yaws), np.sin(yaws))
        other_sizes = np.stack([*footprints, np.broadcast_to(height, yaws.shape)], axis=-1)
        offsets = np.abs(self.rotate_to_box_frames(others.centres - self.centres[:, None]))
        volumes: Floats = np.clip((sizes + other_sizes) / 2 - offsets, 0, np.minimum(sizes, other_sizes)).prod(axis=-1)
        return volumes


def compute_enclosing_sides(length: Floats, width: Floats, cos: Floats, sin: Floats) -> tuple[Floats, Floats]:
    """Return the sides of the axis-aligned rectangles that enclose rectangles rotated by (`cos`, `sin`)."""
    cos, sin = np.abs(cos), np.abs(sin)
    return length * cos + width * sin, length * sin + width * cos


def clamp_to_footprint(points: Floats, centre: ArrayLike, box: BoxExtent) -> NDArray[np.float64]:
    """Return the point of one box's footprint that is nearest to each of the (..., 2) world `points`."""
    world_from_box, half_size = make_yaw_rotation(box.yaw)[:2, :2], np.divide(box.size[:2], 2)
    origin = np.asarray(centre)[:2]
    local_points = ((points - origin) @ world_from_box).clip(-half_size, half_size)
    nearest: NDArray[np.float64] = local_points @ world_from_box.T + origin
    return nearest
