"""The oracle models' noise. It is seeded by the robot's position, so repeating a query gives no new information."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, get_args

import numpy as np

from scenemem.agents.body import Floats, Observation
from scenemem.agents.models import ImageSpaceNode
from scenemem.memory.fields import PlaceKind
from scenemem.memory.geometry.points import Point

AnswerT = TypeVar("AnswerT")

SEED_CELL_SIZE_M = 0.15  # small enough that every forward step enters a new cell
# A score is the detector's probability for its label. It does not show which of two confused labels is right.
SCORE_RANGE = (0.75, 0.95)
AMBIGUOUS_SCORE_RANGE = (0.5, 0.95)
SNA_KINDS: tuple[PlaceKind, ...] = get_args(PlaceKind)
_CONFUSION_PAIRS = {"sofa": "bed", "chair": "toilet", "television": "painting"}
CONFUSED_LABELS = _CONFUSION_PAIRS | {second: first for first, second in _CONFUSION_PAIRS.items()}


@dataclass(frozen=True)
class Noise:
    seed: int = 0
    detection_probability: float = 0.8
    position_std_m: float = 0.1  # per axis
    confusable_fraction: float = 0.1  # of objects, which may be detected with the label in CONFUSED_LABELS
    confusion_probability: float = 0.5  # per detection of such an object
    vlm_accuracy: float = 0.85
    match_score_std: float = 0.05

    def make_rng(self, position: Point, query: str) -> np.random.Generator:
        """Return a generator seeded by `query` and the grid cell of `position`, independent of the robot's heading."""
        cell = [round(coordinate / SEED_CELL_SIZE_M) % 2**32 for coordinate in position]
        return np.random.default_rng([self.seed, zlib.crc32(query.encode()), *cell])

    def sample_answer(self, rng: np.random.Generator, correct: AnswerT, choices: Sequence[AnswerT]) -> AnswerT:
        """Return `correct` with probability `vlm_accuracy`, and otherwise another choice, uniformly."""
        incorrect = [choice for choice in choices if choice != correct]
        return correct if rng.random() < self.vlm_accuracy or not incorrect else incorrect[rng.integers(len(incorrect))]

    def sample_node(
        self, views: Sequence[Observation], query: str, position: Point, kind: PlaceKind
    ) -> ImageSpaceNode | None:
        """Project a perturbed SNA node into the view in which it is most central. None if it is outside that image."""
        rng = self.make_rng(views[0].position, query)
        point: Floats = np.array([*rng.normal(position[:2], self.position_std_m), views[0].position[2]])
        pixels = np.array([view.project_points(point) for view in views])
        view_index = int(np.abs(pixels[:, 0] - 0.5).argmin())
        u, v = pixels[view_index].tolist()
        if 0 <= u <= 1 and v <= 1:
            return ImageSpaceNode(view_index, (u, v), self.sample_answer(rng, kind, SNA_KINDS))
        return None


DEFAULT_NOISE = Noise()
NO_NOISE = Noise(detection_probability=1, position_std_m=0, confusable_fraction=0, vlm_accuracy=1, match_score_std=0)
