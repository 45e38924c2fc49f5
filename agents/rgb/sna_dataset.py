"""Writes ABot-Explorer's SNA dataset (section III-D) from rendered houses, in LLaMA-Factory's ShareGPT format."""

import json
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from scenemem.agents.body import EXPLORER_CAMERA, Observation
from scenemem.agents.explorer.walker import SURVEY_VIEW_INTERVAL_DEG
from scenemem.agents.real.coordinate_formats import CoordinateFormat
from scenemem.agents.real.structured_output import prepare_vlm_image
from scenemem.agents.real.vlm import VIEW_NAMES, format_survey_prompt, format_survey_reply
from scenemem.agents.rgb.sna_poses import sample_topology_poses
from scenemem.agents.sim.house import House
from scenemem.agents.sim.noise import NO_NOISE
from scenemem.agents.sim.robot import SimBody
from scenemem.agents.sim.stand_ins import stand_ins
from scenemem.errors import SceneMemError

DATASET_NAME = "sna"
IMAGE_SHAPE = (640, 720)  # rows and columns, as in the paper
IMAGE_PLACEHOLDER = "<image>"
JPEG_QUALITY = 90
DATASET_INFO = {
    DATASET_NAME: {
        "file_name": f"{DATASET_NAME}.jsonl",
        "formatting": "sharegpt",
        "columns": {"messages": "messages", "images": "images"},
        "tags": {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"},
    }
}


def write_sna_dataset(
    houses: Sequence[House],
    output_directory: Path,
    coordinates: CoordinateFormat,
    samples_per_house: int,
    seed: int = 0,
    image_shape: tuple[int, int] = IMAGE_SHAPE,
) -> int:
    """Write the images, the conversations and `dataset_info.json`, and return the number of samples.

    A sample has four views, with the prompt that the explorer sends and the ground truth as the reply that it parses.
    """
    if output_directory.exists() and any(output_directory.iterdir()):
        raise SceneMemError(f"output_directory {output_directory} is not empty")
    (output_directory / "images").mkdir(parents=True)
    (output_directory / "dataset_info.json").write_text(json.dumps(DATASET_INFO, indent=2), "utf-8")
    sample_count = 0
    with (output_directory / f"{DATASET_NAME}.jsonl").open("w", encoding="utf-8") as file:
        for house in tqdm(houses, unit="house", disable=None, leave=False):
            oracle = stand_ins(house, NO_NOISE).vlm
            for views in _render_surveys(house, samples_per_house, seed, image_shape):
                image_paths = [f"images/{sample_count:06}-{name}.jpg" for name in VIEW_NAMES]
                images = list(map(prepare_vlm_image, views))
                for image, path in zip(images, image_paths, strict=True):
                    image.save(output_directory / path, quality=JPEG_QUALITY)
                survey, size = oracle.survey(views), images[0].size
                assert survey
                prompt = IMAGE_PLACEHOLDER * len(images) + format_survey_prompt(coordinates, size)
                sample: dict[str, Any] = {
                    "messages": [
                        {"role": "user", "content": prompt},
                        {"role": "assistant", "content": format_survey_reply(survey, coordinates, size)},
                    ],
                    "images": image_paths,
                    "house": house.name,
                    "position": views[0].position,
                    "yaw_deg": views[0].yaw_deg,
                }
                file.write(json.dumps(sample) + "\n")
                sample_count += 1
    return sample_count


def _render_surveys(house: House, count: int, seed: int, image_shape: tuple[int, int]) -> Iterator[list[Observation]]:
    """Yield the front, left, back and right views from `count` poses."""
    rng = np.random.default_rng([seed, zlib.crc32(house.name.encode())])
    for position, yaw_deg in sample_topology_poses(house, count, rng):
        yield [
            SimBody(house, position, yaw_deg + offset_deg, EXPLORER_CAMERA, colour_shape=image_shape).observe()
            for offset_deg in range(0, 360, SURVEY_VIEW_INTERVAL_DEG)
        ]
