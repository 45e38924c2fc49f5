"""The tunable parameters of the fold."""

from dataclasses import dataclass

from scenemem.memory.fold.places.occupied_space import OccupiedSpaceConfig
from scenemem.memory.fold.places.place_clustering import PlaceClusteringConfig
from scenemem.memory.fold.places.room_association import RoomAssociationConfig
from scenemem.memory.fold.sessions.session_alignment import SessionAlignmentConfig
from scenemem.memory.fold.sessions.session_state import SessionConfig
from scenemem.memory.fold.stages.frame_pipeline import FramePipelineConfig


@dataclass(frozen=True, slots=True)
class FoldConfig:
    """The config of every component of the fold.

    It is not stored in the log, so a store is always projected with the defaults, and changing a default requires a
    new FOLD_VERSION. Other values are for tests and benchmarks. `SceneSettings` has the per-scene parameters.
    """

    frame_pipeline: FramePipelineConfig = FramePipelineConfig()
    session: SessionConfig = SessionConfig()
    session_alignment: SessionAlignmentConfig = SessionAlignmentConfig()
    place_clustering: PlaceClusteringConfig = PlaceClusteringConfig()
    room_association: RoomAssociationConfig = RoomAssociationConfig()
    occupied_space: OccupiedSpaceConfig = OccupiedSpaceConfig()
