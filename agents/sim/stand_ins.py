"""Oracle models: a detector, an image-text matcher and a VLM that answer from a house's ground truth, with noise."""

import itertools
import zlib
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray

from scenemem.agents.body import Floats, Observation, compute_pixel_rays
from scenemem.agents.models import LocalSceneGraph, Models
from scenemem.agents.sim.house import House, SimObject
from scenemem.agents.sim.mesh import build_mesh
from scenemem.agents.sim.noise import (
    AMBIGUOUS_SCORE_RANGE,
    CONFUSED_LABELS,
    DEFAULT_NOISE,
    SCORE_RANGE,
    SNA_KINDS,
    Noise,
)
from scenemem.memory.events import Detection
from scenemem.memory.fields import PlaceKind
from scenemem.memory.geometry.points import Point

if TYPE_CHECKING:
    from scenemem.memory.index.text_embedder import TextEmbedder

ROOM_CATEGORIES = ("bathroom", "bedroom", "kitchen", "living room")  # from which incorrect answers are drawn
NODE_TOLERANCE_M = 0.6  # the robot is at a node this near to it
VERIFY_RADIUS_M = 0.4  # `verify` refers to the objects this near to the queried position
CAPTION_RAY_COUNT = 9  # horizontal rays that determine the visible rooms


def stand_ins(house: House, noise: Noise = DEFAULT_NOISE) -> Models:
    """Return oracle models for `house`. They read only an observation's pose, so they also work in Habitat."""
    oracle = _HouseOracle(house, noise)
    return Models(oracle, oracle, oracle)


@cache
def _load_embedder() -> "TextEmbedder":
    from scenemem.memory.index.text_embedder import TextEmbedder

    return TextEmbedder()


@lru_cache(maxsize=50_000)
def _embed_text(text: str) -> NDArray[np.float32]:
    return np.asarray(_load_embedder().embed([text])[0])


class _HouseOracle:
    def __init__(self, house: House, noise: Noise) -> None:
        self._house, self._noise, self._mesh = house, noise, build_mesh(house)
        self._get_visible_indices = lru_cache(maxsize=4)(self._mesh.find_visible_objects)
        self._get_detection_noise = lru_cache(maxsize=1)(self._sample_detection_noise)
        self._get_match_noise = lru_cache(maxsize=32)(self._sample_match_noise)
        self._room_outlines = {
            storey: np.array([room.outline for room in storey.rooms])[:, None] for storey in house.storeys
        }
        self._is_confusable = [
            obj.label in CONFUSED_LABELS
            and np.random.default_rng([noise.seed, zlib.crc32(f"{house.name} {obj.id}".encode())]).random()
            < noise.confusable_fraction
            for obj in house.objects
        ]

    def _sample_detection_noise(self, position: Point) -> tuple[Floats, Floats]:
        """Return (objects, 3) uniform samples for detection, confusion and score, and (objects, 3) position errors."""
        rng, shape = self._noise.make_rng(position, "detect"), (len(self._house.objects), 3)
        return rng.random(shape), rng.normal(0, self._noise.position_std_m, shape)

    def _make_detection(self, view: Observation, index: int, label: str) -> Detection:
        obj = self._house.objects[index]
        uniforms, errors = self._get_detection_noise(view.position)
        x, y, z = (round(value + error, 3) for value, error in zip(obj.position, errors[index].tolist(), strict=True))
        min_score, max_score = AMBIGUOUS_SCORE_RANGE if self._is_confusable[index] else SCORE_RANGE
        score = round(min_score + float(uniforms[index][2]) * (max_score - min_score), 3)
        return Detection(label, score, (x, y, z), obj.size, obj.yaw_deg)

    def _get_visible_objects(self, view: Observation) -> list[SimObject]:
        return [self._house.objects[index] for index in self._get_visible_indices(view)]

    def detect(self, view: Observation) -> list[Detection]:
        uniforms, _ = self._get_detection_noise(view.position)
        detections = []
        for index in self._get_visible_indices(view):
            if uniforms[index][0] < self._noise.detection_probability:
                label = self._house.objects[index].label
                if self._is_confusable[index] and uniforms[index][1] < self._noise.confusion_probability:
                    label = CONFUSED_LABELS[label]
                detections.append(self._make_detection(view, index, label))
        return detections

    def match(self, view: Observation, cues: Sequence[str]) -> list[float]:
        """Return each cue's noisy cosine similarity to a ground-truth caption of the view."""
        caption_embedding = _embed_text(self._make_caption(view))
        return [float(caption_embedding @ _embed_text(cue)) + self._get_match_noise(view.position, cue) for cue in cues]

    def _sample_match_noise(self, position: Point, cue: str) -> float:
        return self._noise.make_rng(position, cue).normal(0, self._noise.match_score_std)

    def _make_caption(self, view: Observation) -> str:
        camera_position = view.world_from_camera[:3, 3]
        rays = compute_pixel_rays(view.camera, 1, CAPTION_RAY_COUNT)[0] @ view.world_from_camera[:3, :3].T
        depths = np.minimum(self._mesh.compute_hit_distances(camera_position, rays), view.camera.range_m)
        endpoints = camera_position + rays * depths[:, None]
        storey = self._house.get_storey(view.position)
        is_visible = np.ravel(
            shapely.contains_xy(self._room_outlines[storey], endpoints[:, 0], endpoints[:, 1]).any(axis=1)
        )
        rooms = " and ".join(sorted({room.category for room in itertools.compress(storey.rooms, is_visible)}))
        labels = ", ".join(sorted({obj.label for obj in self._get_visible_objects(view)}))
        return f"a {rooms or 'room'}" + (f" with {labels}" if labels else "")

    def room(self, view: Observation) -> str:
        category = self._house.find_room(view.position).category
        return self._noise.sample_answer(self._noise.make_rng(view.position, "room"), category, ROOM_CATEGORIES)

    def verify(self, view: Observation, label: str, position: Point, context: str = "") -> bool | None:
        point_xy = shapely.Point(position[:2])
        nearby = [obj for obj in self._get_visible_objects(view) if obj.footprint.distance(point_xy) <= VERIFY_RADIUS_M]
        if not nearby:
            camera_position, points = view.world_from_camera[:3, 3], np.array([position])
            if (
                not view.is_in_image(points[0])
                or np.linalg.norm(points - camera_position) > view.camera.range_m
                or self._mesh.compute_hit_distances(camera_position, points - camera_position) < 1
            ):
                return None
        # Seeded by the object, so that a slightly different `position` does not give an independent answer.
        object_id = min(nearby, key=lambda obj: point_xy.distance(obj.footprint.centroid)).id if nearby else ""
        rng = self._noise.make_rng(view.position, f"verify {label} {object_id}")
        return self._noise.sample_answer(rng, any(obj.label == label for obj in nearby), (True, False))

    def look_for(self, view: Observation, label: str, context: str = "") -> Detection | None:
        """Detect the target. An error misses it or, if it is absent, returns the most similar visible object."""
        objects, visible_indices = self._house.objects, self._get_visible_indices(view)
        is_present = any(objects[index].label == label for index in visible_indices)
        rng = self._noise.make_rng(view.position, f"look for {label}")
        if not visible_indices or not self._noise.sample_answer(rng, is_present, (True, False)):
            return None
        similarities = {label: 2, CONFUSED_LABELS.get(label): 1}
        best_index = max(
            visible_indices, key=lambda index: (similarities.get(objects[index].label, 0), max(objects[index].size))
        )
        return self._make_detection(view, best_index, label)

    def survey(self, views: Sequence[Observation]) -> LocalSceneGraph:
        """Return the SNA nodes that no wall occludes, at any range. An edge needs a shared room and line of sight."""
        robot_position = views[0].position
        kind: PlaceKind = "normal"
        nodes, positions = [], [robot_position]
        for index, node in enumerate(self._house.nodes):
            if abs(node.position[2] - robot_position[2]) > NODE_TOLERANCE_M:  # on another floor
                continue
            if np.hypot(*np.subtract(node.position, robot_position)[:2]) < NODE_TOLERANCE_M:
                kind = node.kind
            elif self._has_line_of_sight(robot_position, node.position) and (
                image_node := self._noise.sample_node(views, f"node {index}", node.position, node.kind)
            ):
                nodes.append(image_node)
                positions.append(node.position)
        room_outlines = self._room_outlines[self._house.get_storey(robot_position)]
        room_indices = [
            set(np.flatnonzero(shapely.dwithin(room_outlines, shapely.Point(position), 0.3))) for position in positions
        ]
        edges = [
            (first, second)
            for first, second in itertools.combinations(range(len(positions)), 2)
            if room_indices[first] & room_indices[second]
            and self._has_line_of_sight(positions[first], positions[second])
        ]
        edges += [(0, index) for index in range(1, len(positions)) if not any(index in edge for edge in edges)]
        labels = sorted({detection.label for view in views for detection in self.detect(view)})
        kind = self._noise.sample_answer(self._noise.make_rng(robot_position, "kind"), kind, SNA_KINDS)
        return LocalSceneGraph(kind, self.room(views[0]), nodes, edges, labels)

    def _has_line_of_sight(self, start: Point, end: Point) -> bool:
        return not self._house.get_storey(start).walls.intersects(shapely.LineString([start[:2], end[:2]]))
