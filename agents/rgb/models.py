"""The explorer's models for a robot with no depth camera and no VLM."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from scenemem.agents.body import Observation
from scenemem.agents.models import LocalSceneGraph, Models
from scenemem.agents.real.observation_conversion import back_project_boxes, get_colour_image
from scenemem.agents.real.zero_shot_vlm import ROOM_TYPES
from scenemem.agents.rgb.floor_contact_depth import estimate_depth
from scenemem.agents.rgb.floor_segmenter import FloorSegmenter
from scenemem.agents.rgb.node_detector import RgbNodeConfig, RgbNodeDetector
from scenemem.ingest.options import PerceptionOptions
from scenemem.ingest.perception.detection_nms import suppress_duplicate_boxes
from scenemem.ingest.perception.models import PerceptionModels, load_models
from scenemem.ingest.perception.vocabulary import format_class_prompt
from scenemem.memory.events import Detection
from scenemem.memory.geometry.points import Point


@dataclass(frozen=True)
class RgbPerceptionConfig:
    max_object_range_m: float = 3.5  # beyond this, IPM's error would duplicate objects
    nodes: RgbNodeConfig = RgbNodeConfig()


class RgbPerception:
    """Implements `Vlm`, `Detector` and `Matcher` for one episode."""

    def __init__(
        self, segmenter: FloorSegmenter, models: PerceptionModels, config: RgbPerceptionConfig = RgbPerceptionConfig()
    ) -> None:
        assert models.image_text
        self._segmenter, self._models, self._image_text = segmenter, models, models.image_text
        self._config, self._node_detector = config, RgbNodeDetector(config.nodes)

    def survey(self, views: Sequence[Observation]) -> LocalSceneGraph:
        graph = self._node_detector.detect_nodes(views, list(map(self._segmenter.segment_view, views)))
        room_embeddings = self._image_text.embed_texts_cached(tuple(map(format_class_prompt, ROOM_TYPES)))
        similarities = self._image_text.embed_images(list(map(get_colour_image, views))) @ room_embeddings.T
        # The best view decides, since the others may show only a wall.
        return replace(graph, room=ROOM_TYPES[similarities.max(axis=0).argmax()])

    def detect(self, view: Observation) -> list[Detection]:
        """Detect objects only in the views that the walker or a survey has segmented."""
        if not self._segmenter.has_segmented(view):
            return []
        models = self._models
        boxes = [
            box
            for box in models.detector.detect([get_colour_image(view)])[0]
            if (index := models.vocabulary.find_class_index(box.label)) is not None and models.reported_classes[index]
        ]
        depth = estimate_depth(view, self._segmenter.segment_view(view), self._config.max_object_range_m)
        return back_project_boxes(replace(view, depth=depth), suppress_duplicate_boxes(boxes))

    def room(self, view: Observation) -> None:
        """Give no answer between surveys."""

    def verify(self, view: Observation, label: str, position: Point, context: str = "") -> None:
        """Give no answer: only SR-Nav asks, and it needs depth."""

    def look_for(self, view: Observation, label: str, context: str = "") -> None:
        """Give no answer, as `verify` does."""

    def match(self, view: Observation, cues: Sequence[str]) -> list[float]:
        return []


def load_rgb_models(segmenter: FloorSegmenter, options: PerceptionOptions = PerceptionOptions()) -> Models:
    """Return the models for one exploration. Pass the same `segmenter` to the `RgbWalker`."""
    perception = RgbPerception(segmenter, load_models(options))
    return Models(perception, perception, perception)
