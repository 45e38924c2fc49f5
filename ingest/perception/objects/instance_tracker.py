"""Data association between successive local maps, which keeps instance ids stable within a session."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from scenemem.ingest.perception.objects.object_instance import ObjectInstance
from scenemem.ingest.perception.objects.proposal_nms import compute_class_similarity
from scenemem.memory.fold.tracking.assignment import solve_assignment
from scenemem.memory.geometry.arrays import Floats
from scenemem.memory.geometry.box_array import OrientedBoxArray


@dataclass(frozen=True, slots=True)
class InstanceTrackerConfig:
    max_tracks: int = 1000  # the least recently observed are evicted; the fold still re-identifies those
    match_min_iou: float = 0.25
    match_min_similarity: float = 0.1  # of the class probabilities
    part_min_containment: float = 0.5  # intersection over the smaller volume, for a part-of relation
    part_min_similarity: float = 0.5
    # A match with a smaller volume ratio does not update the box: only part of the object is still in the window.
    update_min_volume_ratio: float = 0.6


@dataclass(slots=True, eq=False)
class TrackedInstance:
    id: int
    box: OrientedBoxArray  # of length 1, in the local map's frame
    probabilities: Floats  # (classes,)
    objectness: float
    view_quality: float = 0.0  # of the view from which it was last classified; 0 before the first classification
    is_reported: bool = False  # whether a classification accepted it as an object of a reported class
    is_emitted: bool = False
    label: str = ""  # set by classification
    area: int | None = None  # room id
    absorbed_ids: list[int] = field(default_factory=list)  # tracks merged into it that are not yet in an event
    embedding: Floats | None = None
    is_small_object: bool = False
    whole_id: int | None = None  # of the track that it is a part of
    confidence: float = field(init=False)  # its objectness, until `estimate_confidences` has the classes

    def __post_init__(self) -> None:
        self.confidence = self.objectness


class InstanceTracker:
    """Associates instances with tracks by an optimal assignment on 3D IoU, gated by class similarity."""

    def __init__(self, config: InstanceTrackerConfig = InstanceTrackerConfig()) -> None:
        self._config = config
        self._tracks: dict[int, TrackedInstance] = {}  # by id, least recently observed first
        self.next_id = 0

    @property
    def small_object_boxes(self) -> OrientedBoxArray:
        """The boxes of the small objects that have been classified."""
        tracks = self._tracks.values()
        return OrientedBoxArray.concatenate([track.box for track in tracks if track.is_small_object])

    def find_or_allocate_id(self, box: OrientedBoxArray) -> int:
        """Return the id of an emitted track at `box`, which a resumed session has, or else a new id."""
        tracks = [track for track in self._tracks.values() if track.is_emitted]
        (iou,), _ = box.compute_overlaps(OrientedBoxArray.concatenate([track.box for track in tracks]))
        return tracks[iou.argmax()].id if iou.max(initial=0) > self._config.match_min_iou else self._allocate_id()

    def _allocate_id(self) -> int:
        self.next_id += 1
        return self.next_id - 1

    def absorb_track(self, whole: TrackedInstance, part: TrackedInstance) -> None:
        del self._tracks[part.id]
        whole.absorbed_ids += [part.id] * part.is_emitted + part.absorbed_ids

    def add_track(self, track: TrackedInstance) -> TrackedInstance:
        """Insert or replace `track` as the most recently observed, and return it."""
        self._tracks.pop(track.id, None)
        self._tracks[track.id] = track
        self.next_id = max(self.next_id, track.id + 1)
        return track

    def apply_pose_correction(self, new_from_old: Floats) -> None:
        """Transform every track's box by the (4, 4) `new_from_old`, given in the local map's frame."""
        for track in self._tracks.values():
            track.box = track.box.transform(new_from_old)

    def associate_instances(self, instances: Sequence[ObjectInstance]) -> list[TrackedInstance]:
        """Return each instance's track, creating one if none matches. Parts of one tracked object share its track."""
        for evicted_id in list(islice(self._tracks, max(len(self._tracks) - self._config.max_tracks, 0))):
            del self._tracks[evicted_id]
        tracks = list(self._tracks.values())
        assignments: list[TrackedInstance | None] = [None] * len(instances)
        if instances and tracks:
            self._match_tracks(instances, tracks, assignments)
        return [
            self.add_track(
                track or TrackedInstance(self._allocate_id(), instance.box, instance.probabilities, instance.objectness)
            )
            for instance, track in zip(instances, assignments, strict=True)
        ]

    def _match_tracks(
        self,
        instances: Sequence[ObjectInstance],
        tracks: list[TrackedInstance],
        assignments: list[TrackedInstance | None],
    ) -> None:
        """Fill in `assignments`: first the one-to-one matches, then splits and merges in order of IoU."""
        config = self._config
        instance_boxes = OrientedBoxArray.concatenate([instance.box for instance in instances])
        track_boxes = OrientedBoxArray.concatenate([track.box for track in tracks])
        iou, containment = instance_boxes.compute_overlaps(track_boxes)
        similarity = compute_class_similarity(
            np.array([instance.probabilities for instance in instances]),
            np.array([track.probabilities for track in tracks]),
        )
        # A small object has no class probabilities before its crops are classified.
        similarity[
            np.ix_(
                [instance.is_small_object for instance in instances],
                [track.is_small_object for track in tracks],
            )
        ] = 1
        is_part = (containment > config.part_min_containment) & (similarity > config.part_min_similarity)
        pairs = np.argwhere(is_part | ((iou > config.match_min_iou) & (similarity > config.match_min_similarity)))
        pairs = pairs[np.argsort(-iou[tuple(pairs.T)], kind="stable")]
        matches = solve_assignment([(iou[row, column], row, column) for row, column in pairs.tolist()])
        for row, column in matches.items():
            assignments[row] = track = tracks[column]
            if instance_boxes.volumes[row] > config.update_min_volume_ratio * track_boxes.volumes[column]:
                track.box, track.objectness = instances[row].box, instances[row].objectness
        matched_tracks = set(matches.values())
        for row, column in pairs:
            assigned, candidate = assignments[row], tracks[column]
            if assigned is None and candidate.id in self._tracks:
                assignments[row] = candidate
                matched_tracks.add(column)
            elif (
                assigned
                and column not in matched_tracks
                and is_part[row, column]
                and instance_boxes.volumes[row] > track_boxes.volumes[column]
            ):
                matched_tracks.add(column)
                self.absorb_track(assigned, candidate)
