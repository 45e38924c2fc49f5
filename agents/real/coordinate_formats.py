"""The image coordinate format of each VLM family. A model uses its training format, whatever the prompt requests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

ImageSize = tuple[int, int]  # width, height


@dataclass(frozen=True)
class CoordinateFormat:
    scale: int | None = None  # coordinates are normalised to [0, scale]. None for pixels
    y_first: bool = False

    @property
    def point_template(self) -> str:
        return "[y, x]" if self.y_first else "[x, y]"

    @property
    def box_template(self) -> str:
        return "[ymin, xmin, ymax, xmax]" if self.y_first else "[xmin, ymin, xmax, ymax]"

    def describe_units(self, size: ImageSize) -> str:
        scale = f"normalized to 0-{self.scale}" if self.scale else f"in pixels of an image of {size[0]} by {size[1]}"
        return f"Coordinates are {scale}, from the top left."

    def normalise_point(self, point: Sequence[float], size: ImageSize) -> tuple[float, float]:
        """Convert a model's `point` to (x, y) fractions of the image width and height."""
        x, y = reversed(point) if self.y_first else point
        return x / (self.scale or size[0]), y / (self.scale or size[1])

    def encode_point(self, fractions: tuple[float, float], size: ImageSize) -> tuple[int, int]:
        """Convert (x, y) fractions of the image width and height to the model's integer coordinates."""
        x, y = (round(fraction * (self.scale or side)) for fraction, side in zip(fractions, size, strict=True))
        return (y, x) if self.y_first else (x, y)


def get_coordinate_format(model: str) -> CoordinateFormat:
    """Return the format for a model name or a transformers `model_type`."""
    if "gemini" in model.lower():
        return CoordinateFormat(1000, y_first=True)
    if re.search(r"qwen[-_ ]?(2(?![-_.]?5)|[3-9])", model.lower()):  # of the numbered Qwens, only 2.5 uses pixels
        return CoordinateFormat(1000)
    return CoordinateFormat()
