"""Tests whether depth images from another visit show an object's surface, or free space where it is.

Poses are off by centimetres, which is the size of the object. So each image is first registered to the object's
surroundings, and then given the benefit of the remaining doubt. An object too flat for depth to show is tested by its
contrast with the surface around it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from scenemem.ingest.perception.change_detection.map_registration import OrientedCloud
from scenemem.memory.geometry.arrays import Floats, RgbImage
from scenemem.memory.geometry.posed_depth import PosedDepth
from scenemem.memory.geometry.visibility import DepthTolerance, sample_depth

DARK_LEVEL = 10  # added to an 8-bit lightness, so that noise in a dark region is no contrast
SURROUND_DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16).view(float).reshape(-1, 2)
SURROUND_RADIUS = 3.0  # in standard deviations of the object's points. A rectangle's corners are at 2.45


@dataclass(frozen=True, slots=True)
class PresenceEvidenceConfig:
    max_range_m: float = 3.5
    max_view_count: int = 8  # the nearest that give evidence
    context_radius_m: float = 0.7
    context_point_count: int = 400
    context_focal_px: float = 60.0  # the image is subsampled to this, which steadies the normals
    icp_gates_m: tuple[float, ...] = (0.12, 0.08, 0.05, 0.04)  # one for each iteration
    icp_damping: float = 0.03  # keeps noisy normals from moving it along a plain floor or table
    min_context_inlier_count: int = 30
    min_context_inlier_fraction: float = 0.6  # of the context points that are not occluded
    residual_offset_m: float = 0.025  # the horizontal error that may remain after ICP
    tolerance: DepthTolerance = DepthTolerance(0.012, 0.008)
    min_point_fraction: float = 0.5  # of the object's points, for a view to count as a hit or as a miss
    max_coplanar_distance_m: float = 0.015
    min_coplanar_fraction: float = 0.8  # of the ring around an object, for it to count as flat
    min_contrast: float = 0.2  # of a flat object: the log ratio of its lightness to its surround's
    contrast_ratio_range: tuple[float, float] = (0.25, 0.6)  # of a view's to that: less is a miss, and more a hit
    # The inverse sensor model: the probability that the object is present, given one such view.
    hit_probability: float = 0.85
    miss_probability: float = 0.15


class ShadedView(NamedTuple):
    depth: PosedDepth
    lightness: Floats | None  # of the same pixels, as its logarithm

    @classmethod
    def from_colour(cls, view: PosedDepth, colour: RgbImage | None) -> Self:
        if colour is None:
            return cls(view, None)
        grey = Image.fromarray(colour).convert("L").resize(view.depth.shape[::-1], Image.Resampling.BOX)
        return cls(view, np.log(np.asarray(grey, np.float32) + DARK_LEVEL))


class ObjectPatch(NamedTuple):
    """An object and its surroundings as one depth image shows them, in the world frame."""

    points: Floats  # (N, 3): the upper half of the object. The rest is too near its support to tell from it
    context: OrientedCloud
    surround: Floats  # (M, 3): a ring around the object, in its principal plane
    contrast: float | None  # with that ring, if the object is flat and has one

    @classmethod
    def from_view(
        cls, shaded: ShadedView, surface: Floats, config: PresenceEvidenceConfig = PresenceEvidenceConfig()
    ) -> Self:
        """`surface` is (N, 3) points on the object in the view."""
        view = shaded.depth
        points, normals = view.subsample_to_focal_length(config.context_focal_px).compute_surface()
        distances_m = np.linalg.norm(points - view.to_camera_frame(surface.mean(axis=0)), axis=-1)
        is_context = (distances_m < config.context_radius_m) & np.isfinite(normals[..., 0])
        step = 1 + np.count_nonzero(is_context) // config.context_point_count
        points, normals = (vectors[is_context][::step] @ view.rotation.T for vectors in (points, normals))
        context, centre = OrientedCloud(points + view.position, normals), surface.mean(axis=0)
        variances, axes = np.linalg.eigh((surface - centre).T @ (surface - centre) / len(surface))
        surround = centre + SURROUND_RADIUS * SURROUND_DIRECTIONS @ (axes[:, 1:] * np.abs(variances[1:]) ** 0.5).T
        ring = view.to_camera_frame(surround)
        # Distances are along the plane's normal, since at a grazing angle one pixel spans centimetres of depth.
        ray_scales = sample_depth(view.depth, view.intrinsics, ring) / ring[:, 2] - 1
        distances_m = ray_scales * (ring @ (axes[:, 0] @ view.rotation))
        if (np.abs(distances_m) < config.max_coplanar_distance_m).mean() > config.min_coplanar_fraction:
            patch = cls((surface + centre) / 2, context, surround, None)
            if abs(contrast := float(patch.measure_contrast(shaded, np.zeros(3)))) > config.min_contrast:
                return patch._replace(contrast=contrast)
        return cls(surface[surface[:, 2] >= np.median(surface[:, 2])], context, surround, None)

    def measure_contrast(self, shaded: ShadedView, offsets: Floats) -> Floats:
        """Return the contrast with the patch moved by each of the (..., 1, 3) `offsets`; NaN where it is unknown."""
        if shaded.lightness is None:
            return np.array(np.nan)
        inside, outside = (
            sample_depth(shaded.lightness, shaded.depth.intrinsics, shaded.depth.to_camera_frame(points + offsets))
            for points in (self.points, self.surround)
        )
        return np.asarray(np.median(inside, axis=-1) - np.median(outside, axis=-1))


class ViewEvidence(NamedTuple):
    log_odds: float  # that the object is present. 0 if no view can tell
    view_indices: list[int]  # of the views that gave evidence, nearest first


def collect_presence_evidence(
    patch: ObjectPatch,
    camera_positions: Floats,
    load_view: Callable[[int], ShadedView],
    config: PresenceEvidenceConfig = PresenceEvidenceConfig(),
) -> ViewEvidence:
    """Sum the evidence of the nearest views. `load_view` returns the one at an index of (N, 3) `camera_positions`."""
    distances_m = np.linalg.norm(camera_positions - patch.points.mean(axis=0), axis=1)
    log_odds: dict[int, float] = {}
    for index in np.argsort(distances_m)[: np.count_nonzero(distances_m < config.max_range_m)].tolist():
        if (probability := _evaluate_view(patch, load_view(index), config)) is not None:
            log_odds[index] = math.log(probability / (1 - probability))
            if len(log_odds) == config.max_view_count:
                break
    return ViewEvidence(sum(log_odds.values()), list(log_odds))


def _evaluate_view(patch: ObjectPatch, shaded: ShadedView, config: PresenceEvidenceConfig) -> float | None:
    """Return the probability that the object is present given this view alone, or None if it cannot tell."""
    view = shaded.depth
    camera_points = view.to_camera_frame(patch.points)
    if not view.is_in_image(camera_points[0]):
        return None
    is_reached = sample_depth(view.depth, view.intrinsics, camera_points) > camera_points[:, 2] - config.icp_gates_m[0]
    if is_reached.mean() < config.min_point_fraction:
        return None
    translation = _register_context(patch.context, view, config)
    if translation is None:
        return None
    offsets = config.residual_offset_m * np.mgrid[-1:2, -1:2, 0:1].reshape(3, -1, 1).transpose(1, 2, 0)
    camera_points = view.to_camera_frame(patch.points + translation + offsets)
    measured, depths = sample_depth(view.depth, view.intrinsics, camera_points), camera_points[..., 2]
    if config.tolerance.is_free(measured, depths).mean(axis=1).min() >= config.min_point_fraction:
        return config.miss_probability
    is_hit = config.tolerance.is_on_surface(measured, depths).mean(axis=1).max() >= config.min_point_fraction
    if is_hit and patch.contrast is not None:
        # Depth cannot register a plain plane, so the object is sought within its own size.
        steps = np.mgrid[-2:3, -2:3].reshape(2, -1).T / 3
        shifts = steps @ (patch.surround[[0, len(patch.surround) // 4]] - patch.surround.mean(axis=0))
        ratio = np.max(patch.measure_contrast(shaded, translation + shifts[:, None]) / patch.contrast)
        if ratio < config.contrast_ratio_range[0]:
            return config.miss_probability
        is_hit = ratio > config.contrast_ratio_range[1]
    return config.hit_probability if is_hit else None


def _register_context(context: OrientedCloud, view: PosedDepth, config: PresenceEvidenceConfig) -> Floats | None:
    """Return the translation that lays `context` on the view's surfaces, by projective point-to-plane ICP.

    Over so small a region a rotation error acts as a translation. None means that the view shows other surroundings.
    """
    points, normals = view.to_camera_frame(context.points), context.normals @ view.rotation
    is_facing = np.einsum("ij,ij->i", points, normals) < 0
    points, normals, translation = points[is_facing], normals[is_facing], np.zeros(3)
    for gate_m in config.icp_gates_m:
        moved = points + translation
        measured = sample_depth(view.depth, view.intrinsics, moved)
        ray_scales = measured / moved[:, 2] - 1
        residuals = ray_scales * np.einsum("ij,ij->i", moved, normals)
        is_inlier = (np.abs(residuals) < gate_m) & (np.abs(measured - moved[:, 2]) < 3 * gate_m)
        inlier_count = np.count_nonzero(is_inlier)
        if inlier_count < config.min_context_inlier_count:
            return None
        jacobian = normals[is_inlier]
        hessian = jacobian.T @ jacobian + config.icp_damping * inlier_count * np.eye(3)
        translation = translation + np.linalg.solve(hessian, jacobian.T @ residuals[is_inlier])
    is_consistent = inlier_count >= config.min_context_inlier_fraction * np.count_nonzero(is_inlier | (ray_scales > 0))
    return view.rotation @ translation if is_consistent else None
