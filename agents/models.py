"""The model interfaces of the agents, implemented by real models and by the simulator's oracle models.

A model that fails, times out or gives an unparsable reply returns None, and the agent continues without the answer.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from pydantic import BaseModel

from scenemem.agents.body import Floats, Observation
from scenemem.agents.recorder import Recorder
from scenemem.memory.events import Detection
from scenemem.memory.fields import PlaceKind
from scenemem.memory.geometry.points import Point

MIN_VIEWPOINT_SEPARATION_M = 0.9  # model outputs from closer viewpoints are not independent

ResponseModel = TypeVar("ResponseModel", bound=BaseModel)
# Maps an embedding model's name and a query vector to the nearest stored objects' embeddings, by object id.
NearestEmbeddingSearch = Callable[[str, Floats], Mapping[str, Floats]]


@dataclass(frozen=True)
class ImageSpaceNode:
    """An SNA node (ABot-Explorer), as the image coordinates of a floor point."""

    view: int  # index into the surveyed views
    pixel: tuple[float, float]  # fractions of the image width and height, from the top left
    kind: PlaceKind


@dataclass(frozen=True)
class LocalSceneGraph:
    """The SNA nodes around the robot. In `edges`, index 0 is the robot's position and index i is `nodes[i - 1]`."""

    kind: PlaceKind  # of the robot's position
    room: str | None  # room type at the robot's position
    nodes: Sequence[ImageSpaceNode]
    edges: Sequence[tuple[int, int]]
    objects: Sequence[str] = ()


class Detector(Protocol):
    def detect(self, view: Observation) -> list[Detection]:
        """Return the 3D detections in `view`, in the world frame. A score is the probability of the label."""


class Matcher(Protocol):
    def match(self, view: Observation, cues: Sequence[str]) -> list[float]:
        """Return the image-text similarity of `view` to each cue, or an empty list to skip a redundant view."""


class Vlm(Protocol):
    def survey(self, views: Sequence[Observation]) -> LocalSceneGraph | None:
        """Detect the SNA nodes in the robot's front, left, back and right views."""

    def room(self, view: Observation) -> str | None:
        """Classify the room that the robot is in."""

    def verify(self, view: Observation, label: str, position: Point, context: str = "") -> bool | None:
        """Return whether the object at world `position` is a `label`, or None if undecided or not visible."""

    def look_for(self, view: Observation, label: str, context: str = "") -> Detection | None:
        """Re-detect a `label` that the detector may have missed (SR-Nav equation 8)."""


class Llm(Protocol):
    def ask(self, prompt: str, shape: type[ResponseModel], views: Sequence[Observation] = ()) -> ResponseModel | None:
        """Return the reply to `prompt`, parsed as JSON with the schema `shape`."""


class Eyes(Protocol):
    """Multi-view perception. It needs many views per object, so it appends the session's frames itself, in batches."""

    def open(self, recorder: Recorder, target: str | None = None) -> None:
        """Start an episode in which the detector searches for `target`."""

    def watch(self, view: Observation) -> None:
        """Process a view. Called for every view in order, before any other model receives it."""

    def odds_of_stored(self, search_embeddings: NearestEmbeddingSearch) -> dict[str, float]:
        """Return the log-odds that stored objects are the target, by object id, on the detector's scale."""


@dataclass(frozen=True)
class Models:
    """The set of models that an agent uses."""

    detector: Detector
    matcher: Matcher
    vlm: Vlm
    llm: Llm | None = None
    eyes: Eyes | None = None  # if None, each view is logged with the detector's detections
