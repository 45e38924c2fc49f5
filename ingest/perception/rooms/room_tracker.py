"""Keeps room ids stable across a session's local maps, and classifies each room by the objects in it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.ingest.perception.mapping.local_map import LocalMap
from scenemem.ingest.perception.objects.instance_tracker import TrackedInstance
from scenemem.ingest.perception.rooms.room_segmentation import NO_ROOM, RoomSegmentation, segment_rooms
from scenemem.ingest.perception.vocabulary import ClassVocabulary
from scenemem.memory.events import RoomPolygon
from scenemem.memory.fields import MAX_ROOM_POLYGONS
from scenemem.memory.geometry.arrays import Floats

# The score that one object of each class contributes to each room category.
ROOM_CATEGORY_WEIGHTS: dict[str, dict[str, float]] = {
    "kitchen": {"stove": 3, "oven": 2, "refrigerator": 2, "dishwasher": 2, "range hood": 2, "kitchen island": 1,
                "microwave": 1, "coffee machine": 1, "toaster": 1, "kettle": 1, "dish rack": 1, "sink": 1},
    "bathroom": {"toilet": 4, "bathtub": 4, "shower": 3, "urinal": 4, "bathroom vanity": 2, "shower curtain": 1,
                 "sink": 1.2, "towel": 1, "toilet paper": 1, "hand dryer": 1},
    "bedroom": {"bed": 5, "bunk bed": 5, "crib": 4, "nightstand": 1, "wardrobe": 1, "dresser": 1},
    "living room": {"sofa": 3.5, "armchair": 1, "coffee table": 1.5, "tv": 1, "tv stand": 1, "fireplace": 1.5,
                    "ottoman": 0.5, "cushion": 0.5},
    "dining room": {"dining table": 2, "table": 0.7, "chair": 0.7, "sideboard": 0.5},
    "office": {"desk": 1.3, "office chair": 1, "monitor": 1.5, "keyboard": 1, "printer": 1, "photocopier": 2,
               "filing cabinet": 0.5},
    "meeting room": {"table": 0.7, "office chair": 0.7, "whiteboard": 1.2, "projector screen": 1.5, "projector": 1},
    "classroom": {"blackboard": 3, "lectern": 2, "whiteboard": 1, "chair": 0.5, "desk": 0.5},
    "laundry room": {"washing machine": 3, "clothes dryer": 3, "laundry basket": 0.5, "ironing board": 1},
    "closet": {"clothes rack": 1.5, "clothes": 1, "shoe rack": 0.5},
    "garage": {"car": 5, "motorcycle": 2, "lawn mower": 2, "workbench": 0.5},
    "warehouse": {"forklift": 4, "pallet": 2},
    "gym": {"treadmill": 3, "exercise bike": 2, "dumbbell": 1.5},
    "stairs": {"stairs": 2, "railing": 0.5},
}  # fmt: skip
MIN_CATEGORY_SCORE = 1.5  # below it, the room's shape determines its category


@dataclass(frozen=True, slots=True)
class RoomTrackerConfig:
    min_category_score: float = MIN_CATEGORY_SCORE
    repeated_class_weight: float = 0.5  # of all further objects of a class together, relative to the first
    min_unvisited_objects: int = 3  # an unvisited space with fewer is probably a view through a window
    max_hallway_width_m: float = 2.4  # an unclassified room that is narrower, and twice as long, is a hallway
    storey_height_m: float = 2.6
    # An object's room is looked up this far towards the nearest camera that observed it, since it may be in a wall.
    wall_offset_m: float = 0.3


class RoomTracker:
    """Assigns room ids, which events call `area`, to keyframes and tracked instances."""

    def __init__(self, vocabulary: ClassVocabulary, config: RoomTrackerConfig = RoomTrackerConfig()) -> None:
        self._config = config
        self.categories: dict[int, str] = {}  # by area, for the rooms in the latest local map
        self._regions: dict[int, tuple[RoomSegmentation, int, float]] = {}  # for the same: its label and floor height
        self.next_area = 0
        self._category_weights = np.array(
            [[weights.get(name, 0) for name in vocabulary.names] for weights in ROOM_CATEGORY_WEIGHTS.values()]
        )

    def reserve_area(self, area: int | None) -> None:
        """Mark `area` as already used by the session."""
        self.next_area = max(self.next_area, 0 if area is None else area + 1)

    def assign_rooms(
        self, local_map: LocalMap, tracks: Sequence[TrackedInstance], keyframe_indices: Sequence[list[int]]
    ) -> None:
        """Segment each storey, update `categories`, and set the `area` of the keyframes and of `tracks`.

        Args:
            local_map: The current window's map.
            tracks: The tracks of the instances in `local_map`.
            keyframe_indices: Per track, the keyframes that observe it.
        """
        config, camera_positions = self._config, local_map.camera_positions
        floor_z = np.nan_to_num(local_map.floor.camera_floor_z, nan=np.inf)
        storeys = np.rint((floor_z - floor_z.min()) / config.storey_height_m) if np.isfinite(floor_z).any() else floor_z
        centres = np.array([track.box.centres[0] for track in tracks]).reshape(-1, 3)
        distances = np.linalg.norm(camera_positions - centres[:, None], axis=-1)
        nearest_keyframes = np.array(
            [indices[row[indices].argmin()] for indices, row in zip(keyframe_indices, distances, strict=True)], int
        )
        to_camera = camera_positions[nearest_keyframes] - centres
        camera_distances = np.linalg.norm(to_camera, axis=1, keepdims=True).clip(config.wall_offset_m)
        query_points = centres + config.wall_offset_m * to_camera / camera_distances
        self.categories, self._regions = {}, {}
        for storey in np.unique(storeys[np.isfinite(storeys)]):
            segmentation = segment_rooms(local_map, np.flatnonzero(storeys == storey))
            keyframe_labels = segmentation.get_room_labels(camera_positions) * (storeys == storey)
            track_labels = segmentation.get_room_labels(query_points) * (storeys[nearest_keyframes] == storey)
            labels = {*keyframe_labels, *track_labels} - {NO_ROOM}
            for label in sorted(labels, key=lambda label: -segmentation.areas_m2[label]):
                keyframes = [local_map.keyframes[index] for index in np.flatnonzero(keyframe_labels == label).tolist()]
                room_tracks = {
                    tracks[index].id: tracks[index] for index in np.flatnonzero(track_labels == label).tolist()
                }.values()
                if not keyframes and sum(track.is_reported for track in room_tracks) < config.min_unvisited_objects:
                    continue
                members: list[Keyframe | TrackedInstance] = [*keyframes, *room_tracks]
                area = self._associate_area(Counter(member.area for member in members))
                probabilities = np.array(
                    [
                        track.probabilities[: self._category_weights.shape[1]] * track.objectness
                        for track in room_tracks
                        if track.is_reported
                    ]
                )
                self.categories[area] = self._classify_room(
                    probabilities, segmentation.widths_m[label], segmentation.areas_m2[label]
                )
                self._regions[area] = segmentation, label, float(np.median(floor_z[storeys == storey]))
                for member in members:
                    member.area = area

    def build_polygons(self, origin: Floats) -> list[RoomPolygon]:
        """Return the rooms of the latest local map, whose (3,) `origin` is in the world frame."""
        x, y, z = origin.tolist()
        return [
            RoomPolygon(area=area, room=self.categories[area], vertices=vertices)
            for area, (segmentation, label, floor_z) in self._regions.items()
            if (vertices := segmentation.build_polygon(label, (x, y, z + floor_z)))
        ][:MAX_ROOM_POLYGONS]

    def _associate_area(self, previous_areas: Counter[int | None]) -> int:
        """Return the members' most common previous id that no larger room has claimed, or else a new id."""
        for area, _ in previous_areas.most_common():
            if area is not None and area not in self.categories:
                return area
        self.next_area += 1
        return self.next_area - 1

    def _classify_room(self, probabilities: Floats, width_m: float, area_m2: float) -> str:
        """Return the category of a room whose objects have the (objects, classes) `probabilities`."""
        config = self._config
        if len(probabilities):
            best = probabilities.max(axis=0)
            scores = self._category_weights @ (
                best + config.repeated_class_weight * np.minimum(probabilities.sum(axis=0) - best, 1)
            )
            if scores.max() >= config.min_category_score:
                return list(ROOM_CATEGORY_WEIGHTS)[int(scores.argmax())]
        return "hallway" if width_m < config.max_hallway_width_m and area_m2 > 2 * width_m**2 else "room"
