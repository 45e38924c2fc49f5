"""Optical character recognition with RapidOCR, whose wheel includes its models."""

from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from scenemem.errors import MissingExtraError
from scenemem.memory.geometry.arrays import Floats, RgbImage


class TextBox(NamedTuple):
    text: str
    score: float
    corners: Floats  # (4,) left, top, right and bottom, in normalised image coordinates


class TextReader:
    def __init__(self) -> None:
        if not find_spec("rapidocr"):
            raise MissingExtraError("Reading text", "ocr")
        from rapidocr import RapidOCR

        # Keyframes are upright, so no model need test for upside-down text. An image without text logs a warning.
        self._engine = RapidOCR(params={"Global.use_cls": False, "Global.log_level": "error"})

    def read_lines(self, image: RgbImage) -> list[TextBox]:
        """Return the lines of text in `image`, in reading order."""
        result: Any = self._engine(np.ascontiguousarray(image[..., ::-1]))  # an array is taken as BGR
        if not getattr(result, "txts", None):  # without text, the result may be that of an earlier stage
            return []
        quadrilaterals = np.asarray(result.boxes) / image.shape[1::-1]
        return [
            TextBox(text.strip(), float(score), np.concatenate([points.min(axis=0), points.max(axis=0)]))
            for text, score, points in zip(result.txts, result.scores, quadrilaterals, strict=True)
        ]
