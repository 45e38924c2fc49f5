"""Writes an occupancy map in the format of Nav2's map server."""

from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray
from PIL import Image

from scenemem.query.export.occupancy_map import OccupancyMap

KEEP_OUT_SUFFIX = "_keepout"
# The map server takes 1 - grey / 255 as a cell's occupancy, and compares that with the thresholds.
OCCUPIED_GREY = 0
UNKNOWN_GREY = 205
FREE_GREY = 254
FREE_THRESHOLD = 0.196  # just under UNKNOWN_GREY's occupancy. With the common 0.25, unknown space loads as free
OCCUPIED_THRESHOLD = 0.65


def write_nav2_map(grid: OccupancyMap, directory: Path, name: str) -> None:
    """Write `name`.pgm and `name`.yaml, and the keep-out filter's mask as `name`_keepout.pgm and .yaml."""
    map_greys = np.full(grid.raster.shape, UNKNOWN_GREY, np.uint8)
    map_greys[grid.is_free], map_greys[grid.is_occupied] = FREE_GREY, OCCUPIED_GREY
    _write_image_and_metadata(grid, map_greys, directory, name)
    mask_greys = np.where(grid.is_keep_out, np.uint8(OCCUPIED_GREY), np.uint8(FREE_GREY))
    _write_image_and_metadata(grid, mask_greys, directory, name + KEEP_OUT_SUFFIX)


def _write_image_and_metadata(grid: OccupancyMap, greys: NDArray[np.uint8], directory: Path, name: str) -> None:
    raster = grid.raster
    Image.fromarray(greys.T[::-1].copy()).save(directory / f"{name}.pgm")  # the top row has the greatest y
    metadata = {
        "image": f"{name}.pgm",
        "mode": "trinary",
        "resolution": raster.resolution_m,
        "origin": [*(raster.origin + raster.first_cell * raster.resolution_m).round(4).tolist(), 0.0],  # x, y, yaw
        "negate": 0,
        "occupied_thresh": OCCUPIED_THRESHOLD,
        "free_thresh": FREE_THRESHOLD,
    }
    text = yaml.safe_dump(metadata, sort_keys=False, default_flow_style=None, allow_unicode=True)
    (directory / f"{name}.yaml").write_text(text, "utf-8")
