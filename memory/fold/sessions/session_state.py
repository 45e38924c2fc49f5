"""The fold's state for one session."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scenemem.memory.fields import UNALIGNED_STATES
from scenemem.memory.fold.area import Area
from scenemem.memory.fold.sessions.amendments import AlignmentEstimate, IdAlias
from scenemem.memory.fold.sessions.clock_correction import ClockCorrectionConfig, ClockCorrector, TimeShifts
from scenemem.memory.fold.sessions.drift_correction import DriftCorrectionConfig, DriftCorrector
from scenemem.memory.fold.sessions.registration_config import DenseRegistrationConfig
from scenemem.memory.fold.tracking.session_tracks import SessionTracks, SessionTracksConfig
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.fold.undo_log import Entity
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.transforms import IDENTITY, RigidTransform


@dataclass(frozen=True, slots=True)
class SessionConfig:
    clock: ClockCorrectionConfig = ClockCorrectionConfig()
    drift: DriftCorrectionConfig = DriftCorrectionConfig()
    registration: DenseRegistrationConfig = DenseRegistrationConfig()
    tracks: SessionTracksConfig = SessionTracksConfig()


class TimePoseCorrection(NamedTuple):
    """The clock and drift corrections that apply to a session's events from `seq` until the next correction."""

    seq: int
    time_offset_s: float  # added to the logged time
    drift_correction: RigidTransform  # applied after `scene_from_session`

    @classmethod
    def decode_all(cls, values: Sequence[float]) -> "list[TimePoseCorrection]":
        """Decode the graph property `Session.mends`: the concatenated `encoded_values` of all corrections."""
        records = (values[start : start + 6] for start in range(0, len(values), 6))
        return [
            cls(int(seq), seconds, RigidTransform.from_yaw(yaw_deg, (x, y, z)))
            for seq, seconds, yaw_deg, x, y, z in records
        ]

    @property
    def encoded_values(self) -> tuple[float, ...]:
        """Six floats: seq, time offset in seconds, yaw in degrees, and x, y and z in metres."""
        drift = self.drift_correction
        return float(self.seq), self.time_offset_s, round(drift.yaw_deg, 6), *drift.translation


class SessionState(Entity):
    def __init__(
        self,
        savepoint_offset: int,
        name: str,
        first_offset: int,
        time_shifts: TimeShifts,
        config: SessionConfig = SessionConfig(),
    ) -> None:
        self.savepoint_offset, self.name = savepoint_offset, name
        self.first_offset = first_offset
        self.start_time, self.end_time = math.inf, -math.inf
        self.clock = ClockCorrector(time_shifts, config.clock)
        self.drift = DriftCorrector(config.drift)
        self.corrections: list[TimePoseCorrection] = []
        self.tracks = SessionTracks(config.tracks)
        self.late_evidence: dict[Track, float] = {}  # its late frames' evidence about superseded tracks
        self.tested_tracks: dict[Track, bool] = {}  # other sessions' tracks that its `Frame.presence` covers
        self.small_arrivals: list[Track] = []  # its small objects that no earlier session saw at their positions

        self.scene_from_session = IDENTITY
        self.alignment_source = "assumed"
        self.is_converged = False
        self.is_registered = False  # whether its frames' `registration` determines its alignment and drift
        self.inherited_alignment: AlignmentEstimate | None = None  # estimated from a session that has been removed
        self.reliable_tracks: list[Track] = []  # the input to session alignment
        self.screened_track_count = 0  # of `reliable_tracks`: those that were tested as anchors
        self.anchor_tracks: list[Track] = []  # match a landmark at their logged position, but not where they are now
        self.next_alignment_check = 0  # the observation count at which the alignment is evaluated again
        self.disappearance_count = 0  # other sessions' tracks that it found missing

        self.revised_from_logged: RigidTransform | None = None  # the pose correction at the last revised frame
        self.revision_end_offset = 0  # that correction applies before this log offset

        self.id_aliases: dict[str, tuple[IdAlias, ...]] = {}  # by the id of its detection, waypoint or area
        self.pending_aliases: dict[Track, tuple[IdAlias, ...]] = {}  # for tracks that are not confirmed yet

        self.areas: dict[int, Area] = {}  # by the source's area number
        self.last_node_index: int | None = None  # the node of its last waypoint
        self.last_waypoint_position: Point | None = None
        self.cached_frame_node: tuple[Point, int | None] | None = None  # its last camera position, and the node there

    @property
    def is_localised(self) -> bool:
        """Whether the session's frame is known relative to the scene frame."""
        return self.alignment_source not in UNALIGNED_STATES

    @property
    def needs_drift_correction(self) -> bool:
        """False if the session defines the scene frame, is declared to be in it, is registered or is not localised."""
        return not self.is_registered and (self.alignment_source == "confirmed" or self.scene_from_session != IDENTITY)

    def record_correction(self, seq: int) -> None:
        """Record the current clock and drift corrections, after either has changed at event `seq`."""
        self.corrections.append(TimePoseCorrection(seq, self.clock.time_offset_s, self.drift.correction))
