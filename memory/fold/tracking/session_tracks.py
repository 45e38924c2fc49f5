"""The active tracks of one session, with their spatial index and the expiry of tentative tracks."""

from collections import deque
from collections.abc import Container, Mapping
from dataclasses import dataclass
from math import dist
from typing import NamedTuple

from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.fold.undo_log import Immutable
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.spatial_hash import SpatialHash


@dataclass(frozen=True, slots=True)
class SessionTracksConfig(Immutable):
    reindex_distance_m: float = 0.1  # a track may move this far before the spatial index is updated
    stationary_radius_m: float = 0.3  # a camera that stays within this radius is stationary
    # A tentative track is deleted after this many frames without a detection, so that memory use grows with the scene
    # and not with the log.
    max_age_frames: int = 100


class ConflictCounts(NamedTuple):
    """Counts of the frames in which two tracks were both inside the gate of one detection."""

    one_detected: int = 0
    both_detected: int = 0


class SessionTracks:
    def __init__(self, config: SessionTracksConfig = SessionTracksConfig()) -> None:
        self.config = config
        self.frame_count = 0
        self.spatial_index: SpatialHash[Track] = SpatialHash()
        self.indexed_positions: dict[Track, Point] = {}
        self.conflicts: dict[Track, Mapping[int, ConflictCounts]] = {}  # by newer track, then older `creation_order`
        self.instances: dict[int, Track] = {}  # by the source's instance id
        self._instance_ids: dict[Track, tuple[int, ...]] = {}  # the inverse
        self.expired_while_stationary = 0  # tentative tracks that expired since the camera stopped
        self._expiry_queue: deque[tuple[int, Track]] = deque()  # the frame count at which to check each track
        self._stationary_position: Point | None = None

    def start_frame(self, camera_position: Point, confirmed_tracks: Container[Track]) -> None:
        """Advance the frame count, and delete the tentative tracks that have expired."""
        self.frame_count += 1
        config, stationary_position = self.config, self._stationary_position
        if stationary_position is None or dist(camera_position, stationary_position) > config.stationary_radius_m:
            self._stationary_position, self.expired_while_stationary = camera_position, 0
        queue = self._expiry_queue
        while queue and queue[0][0] < self.frame_count:
            _, track = queue.popleft()
            if track not in confirmed_tracks:
                if track.frame_set.last_index + config.max_age_frames < self.frame_count:
                    self.remove_track(track)
                    self.expired_while_stationary += 1
                else:
                    self.schedule_expiry(track)

    def schedule_expiry(self, track: Track) -> None:
        self._expiry_queue.append((self.frame_count + self.config.max_age_frames, track))

    def bind_instances(self, track: Track, instance_ids: tuple[int, ...]) -> None:
        self._instance_ids[track] = self._instance_ids.get(track, ()) + instance_ids
        self.instances.update(dict.fromkeys(instance_ids, track))

    def transfer_instances(self, source: Track, target: Track) -> None:
        """Make the instance ids of `source`, which was merged into `target`, refer to `target`."""
        if instance_ids := self._instance_ids.pop(source, ()):
            self.bind_instances(target, instance_ids)

    def index_track(self, track: Track, gate_radius_m: float) -> None:
        """Add the track to the spatial index wherever a detection could be inside its gate."""
        self.indexed_positions[track] = track.position
        self.spatial_index.insert(
            track, track.position, gate_radius_m + track.radius_m + self.config.reindex_distance_m
        )

    def remove_track(self, track: Track) -> None:
        if self.indexed_positions.pop(track, None):
            self.spatial_index.remove(track)
            self.conflicts.pop(track, None)
