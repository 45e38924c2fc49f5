"""The object class vocabulary, with each class's size and placement priors from `vocabulary.txt`."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from itertools import compress

import numpy as np

from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.geometry.arrays import Floats, Mask

GENERIC_LABEL = "object"
LOGIT_SCALE = 100.0  # logit per unit of cosine similarity between a class prompt and an image
COMMON_CLASS_LOG_ODDS = 1.0  # prior of the classes starred in vocabulary.txt
LENGTH_EPSILON_M = 0.05  # regularises the ratio of two small lengths
OVERSIZE_WEIGHT = 1.5  # relative to undersize, which partial visibility can explain
MAX_UNOBSERVED_LEG_M = 0.75  # thin or occluded legs are not measured, so a floor-standing object may start this high
MIN_RAISED_HEIGHT_M = 0.1  # an object whose bottom is lower rests on the floor
ON_FLOOR_PENALTY = 0.3  # for a class with the placement "raised" that rests on the floor
SMALL_OBJECT_SIDE_M, TABLE_HEIGHT_M = 0.2, 0.7
MAX_SMALL_OBJECT_PENALTY = 0.3
# COCO's annotators gave these classes a wider meaning, so a detector's box supports each of the terms equally.
DETECTOR_CLASS_TERMS = {
    "chair": ("chair", "stool"),
    "dining table": ("table",),
    "tv": ("screen",),
    "oven": ("oven", "stove"),
    "microwave": ("microwave", "toaster oven"),
}
_UNCONSTRAINED_PRIOR = ("any", True, 0.0, 99.0, 99.0, 0.0, 99.0)


def format_class_prompt(class_name: str) -> str:
    return f"a photo of a {class_name}."


@cache
def load_class_priors() -> dict[str, tuple[object, ...]]:
    """Return, by class name: placement, is_common, min and max length, max width, min and max height, in metres."""
    priors = {}
    for placement, *limits, names in _read_rows("vocabulary.txt"):
        for name in names.split(", "):
            priors[name.rstrip("*")] = (placement, name.endswith("*"), *map(float, " ".join(limits).split()))
    return priors


@cache
def load_broader_terms() -> dict[str, frozenset[str]]:
    """Return the names that each broader term covers, including itself. A term precedes the terms that cover it."""
    terms: dict[str, frozenset[str]] = {}
    for term, members in _read_rows("broader_terms.txt"):
        terms[term] = frozenset({term}).union(*(terms.get(name, {name}) for name in members.split(", ")))
    return terms


def _read_rows(file_name: str) -> list[list[str]]:
    lines = files(__package__).joinpath(file_name).read_text("utf-8").splitlines()
    return [line.split(" | ") for line in lines if line and not line.startswith("#")]


class ClassVocabulary:
    """The built-in classes, followed by `extra_names`, which have no size prior. Arrays are indexed by class."""

    def __init__(self, extra_names: Iterable[str] = ()) -> None:
        priors = load_class_priors() | {
            name: _UNCONSTRAINED_PRIOR for name in extra_names if name not in load_class_priors()
        }
        self.names = list(priors)
        self._placements, is_common, *self._size_limits = (
            np.array(column) for column in zip(*priors.values(), strict=True)
        )
        self._indices = {get_concept(name): index for index, name in reversed(list(enumerate(self.names)))}
        self._indices.update({name: index for index, name in enumerate(self.names)})
        self.is_structure = self.get_placement_mask("structure")  # wall, floor or ceiling
        self.is_floor_standing = self.get_placement_mask("floor")
        self.is_wall_mounted = self.get_placement_mask("wall")
        self.is_built_in = self.get_placement_mask("fitted")
        self._term_masks = {term: self.get_class_mask(*names) for term, names in load_broader_terms().items()}
        self.prior_log_odds = np.float32(COMMON_CLASS_LOG_ODDS) * (is_common | self.is_structure)

    def get_placement_mask(self, placement: str) -> Mask:
        mask: Mask = self._placements == placement
        return mask

    def get_class_mask(self, *names: str) -> Mask:
        return np.isin(self.names, names)

    def get_term_mask(self, term: str) -> Mask:
        """Return the classes that a broader term or a class name covers."""
        return self._term_masks[term] if term in self._term_masks else self.get_class_mask(term)

    def get_family(self, probabilities: Floats) -> str:
        """Return the narrowest term that is a class and covers the most probable class: "table" for a desk."""
        name = self.names[probabilities.argmax()]
        terms = (term for term, names in load_broader_terms().items() if name in names and term in self._indices)
        return next(terms, name)

    def get_family_mask(self, probabilities: Floats) -> Mask:
        return self.get_term_mask(self.get_family(probabilities))

    def choose_label(self, probabilities: Floats, min_probability: float) -> str:
        """Return the most probable class, or the narrowest term above it that is probable enough, or GENERIC_LABEL."""
        best = probabilities.argmax()
        if probabilities[best] >= min_probability:
            return self.names[best]
        terms = (
            term for term, mask in self._term_masks.items() if mask[best] and probabilities @ mask >= min_probability
        )
        return next(terms, GENERIC_LABEL)

    def to_probabilities(self, probabilities_by_name: Mapping[str, float]) -> Floats:
        return np.array([probabilities_by_name.get(name, 0) for name in self.names])

    def find_class_index(self, label: str) -> int | None:
        """Return the class of a detector's label, if any: "couch" maps to "sofa", and "potted plant" to "plant"."""
        candidates = (label, get_concept(label), label.rpartition(" ")[2])
        return next((self._indices[name] for name in candidates if name in self._indices), None)

    def spread_votes(self, votes: Floats) -> Floats:
        """Return a detector's (..., classes) `votes` with each one also given to the classes that it covers."""
        spread = votes.copy()
        for name, terms in DETECTOR_CLASS_TERMS.items():
            mask = np.any([self.get_term_mask(term) for term in terms], axis=0)
            spread[..., mask] = np.maximum(spread[..., mask], votes[..., [self._indices[name]]])
        return spread

    def compute_size_penalties(self, sizes: Floats, bottom_heights: Floats) -> Floats:
        """Return the (boxes, classes) violations of the size and placement priors, as summed log ratios; 0 if none.

        Args:
            sizes: (boxes, 3) metres.
            bottom_heights: (boxes,) metres from the floor to each box's bottom face, NaN where unknown.
        """
        min_length, max_length, max_width, min_height, max_height = self._size_limits
        length, width = sizes[:, :2].max(axis=1)[:, None], sizes[:, :2].min(axis=1)[:, None]
        elevation = np.nan_to_num(bottom_heights)[:, None]
        height = sizes[:, 2:] + self.is_floor_standing * elevation
        undersize = _compute_log_excess(min_length, length) + _compute_log_excess(min_height, height)
        oversize = (
            _compute_log_excess(length, max_length)
            + _compute_log_excess(width, max_width)
            + _compute_log_excess(height, max_height)
        )
        too_high = self.is_floor_standing * np.maximum(elevation - MAX_UNOBSERVED_LEG_M, 0)
        too_low = self.get_placement_mask("raised") * (bottom_heights[:, None] < MIN_RAISED_HEIGHT_M) * ON_FLOOR_PENALTY
        penalties: Floats = (undersize + OVERSIZE_WEIGHT * oversize + too_high + too_low) * ~self.is_structure
        return penalties.astype(np.float32)


@cache
def list_small_object_classes() -> list[str]:
    """Return the classes that an object of about 20 cm on a table can have."""
    vocabulary = ClassVocabulary()
    (penalties,) = vocabulary.compute_size_penalties(np.full((1, 3), SMALL_OBJECT_SIDE_M), np.array([TABLE_HEIGHT_M]))
    is_portable = vocabulary.get_placement_mask("any") | vocabulary.get_placement_mask("raised")
    return list(compress(vocabulary.names, is_portable & (penalties < MAX_SMALL_OBJECT_PENALTY)))


def _compute_log_excess(length: Floats, limit: Floats) -> Floats:
    """Return the regularised log(length / limit), clipped at 0."""
    excess: Floats = np.maximum(
        np.log(np.maximum(length, 0) + LENGTH_EPSILON_M) - np.log(np.maximum(limit, 0) + LENGTH_EPSILON_M), 0
    )
    return excess
