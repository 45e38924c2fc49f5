"""Extracts what small objects need from a full-resolution frame, before it is discarded: segments and crops."""

from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np

from scenemem.ingest.geometry.camera import RgbImage
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame
from scenemem.ingest.perception.frames.thumbnails import THUMBNAIL_SIDE_PX, crop_image, downscale_image
from scenemem.ingest.perception.segments.extremal_regions import (
    ExtremalRegionConfig,
    find_flat_regions,
    find_protrusions,
)
from scenemem.ingest.perception.segments.organised_cloud import REGION_MARGIN_PX, OrganisedCloud
from scenemem.ingest.perception.segments.segment import Segment, SegmentConfig, build_segment, compute_colour_bins
from scenemem.ingest.perception.segments.supports import SupportSegmentationConfig, find_supported_regions
from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.geometry.posed_depth import PosedDepth

SMALL_OBJECT_CROP_SCALE = 1.4  # crop size relative to the bounding box


@dataclass(frozen=True, slots=True)
class FrameSegmentationConfig:
    segmentation_focal_px: float = 250.0  # depth is subsampled to about this: 1 cm a pixel at 2.5 m
    white_quantile: float = 0.97  # of each colour channel, which white balance maps to 255
    max_gain: float = 2.5
    max_claimed_fraction: float = 0.2  # of a region's pixels, by earlier segments. More makes it a duplicate
    supports: SupportSegmentationConfig = SupportSegmentationConfig()
    extremal_regions: ExtremalRegionConfig = ExtremalRegionConfig()
    segment: SegmentConfig = SegmentConfig()


def segment_frame(
    frame: RgbdFrame, config: FrameSegmentationConfig = FrameSegmentationConfig()
) -> list[tuple[Segment, RgbImage]]:
    """Return the frame's segments, each with its crop. People are not yet redacted."""
    view = PosedDepth.from_pose(frame.depth, frame.intrinsics, frame.world_from_camera)
    cloud = OrganisedCloud.from_view(view.subsample_to_focal_length(config.segmentation_focal_px))
    if min(cloud.depth.shape) <= 2 * REGION_MARGIN_PX:
        return []
    colour = cv2.resize(frame.colour, cloud.depth.shape[::-1], interpolation=cv2.INTER_AREA)
    lab = np.asarray(cv2.cvtColor(colour, cv2.COLOR_RGB2LAB), np.uint8)
    colour_bins, is_claimed = compute_colour_bins(lab), np.zeros(cloud.depth.shape, bool)
    segments = []
    for region in chain(
        find_supported_regions(cloud, is_claimed, config.supports),
        find_protrusions(cloud, config.extremal_regions),
        find_flat_regions(cloud, lab[..., 0].copy(), config.extremal_regions),
    ):
        if is_claimed[region.window][region.mask].mean() < config.max_claimed_fraction and (
            segment := build_segment(cloud, colour_bins, region, config.segment)
        ):
            is_claimed[region.window] |= region.mask
            segments.append(segment)
    gains = _estimate_white_balance(frame.colour, config) if segments else np.ones(3)
    return [(segment, _crop_segment(frame.colour, segment, gains)) for segment in segments]


def _estimate_white_balance(colour: RgbImage, config: FrameSegmentationConfig) -> Floats:
    """Return (3,) gains by the white-patch method, so that embeddings depend less on the lighting of a visit."""
    white = np.quantile(colour[::8, ::8], config.white_quantile, axis=(0, 1))
    gains: Floats = 255 / np.maximum(white, 255 / config.max_gain)
    return gains


def _crop_segment(colour: RgbImage, segment: Segment, gains: Floats) -> RgbImage:
    pixels = downscale_image(crop_image(colour, segment.corners, SMALL_OBJECT_CROP_SCALE, 1.0), THUMBNAIL_SIDE_PX)
    return np.asarray(np.minimum(pixels * gains, 255), np.uint8)
