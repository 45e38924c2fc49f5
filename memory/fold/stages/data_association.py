"""Data association: the optimal assignment of a frame's detections to the session's tracks."""

from dataclasses import dataclass
from math import dist

from scenemem.memory.fold.stages.frame_context import FrameContext
from scenemem.memory.fold.tracking.assignment import solve_assignment
from scenemem.memory.fold.tracking.association_model import AssociationModel
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.fold.tracking.track_estimate import TrackEstimateConfig, get_detection_box
from scenemem.memory.geometry.boxes import UNKNOWN_EXTENT
from scenemem.memory.geometry.spatial_hash import MAX_RADIUS_M

AssociationConflict = tuple[int, Track]  # a detection's index, and a track inside its gate that it was not assigned to


@dataclass(frozen=True, slots=True)
class DataAssociationConfig:
    """`AssociationModelConfig` has the parameters of the likelihood."""

    confirmed_log_odds: float = 0.8  # a prior, so that a tentative track does not starve the confirmed track beside it


class DataAssociator:
    def __init__(
        self,
        model: AssociationModel,
        config: DataAssociationConfig = DataAssociationConfig(),
        estimate_config: TrackEstimateConfig = TrackEstimateConfig(),
    ) -> None:
        self._model, self._config, self._estimate_config = model, config, estimate_config

    def associate_detections(self, context: FrameContext) -> tuple[dict[int, Track], list[AssociationConflict]]:
        """Return the track of each matched detection by its index, and the other pairs that were inside the gate."""
        session_tracks, gate_radius_m = context.session.tracks, context.gate_radius_m
        spatial_index, confirmed_tracks = session_tracks.spatial_index, context.objects.object_by_track
        likelihood, confirmed_log_odds = self._model.config.detection, self._config.confirmed_log_odds
        scaled_gate_m = gate_radius_m * likelihood.gate_scale
        match_log_odds, distance_weight = likelihood.match_log_odds, likelihood.distance_weight / scaled_gate_m**2
        edges = []
        for index, detection in enumerate(context.frame.detections):
            position = detection.position
            if detection.instance:  # already associated by its source
                continue
            if detection.size is None:
                box, search_radius_m, nearby_tracks = UNKNOWN_EXTENT, scaled_gate_m, spatial_index.query_point(position)
            else:
                box = get_detection_box(detection)
                box_radius_m = min(self._estimate_config.compute_box_radius(box), MAX_RADIUS_M)
                search_radius_m = scaled_gate_m + box_radius_m
                nearby_tracks = spatial_index.query_radius(position, box_radius_m)
            for track in nearby_tracks:
                distance_m = dist(position, track.position)
                if distance_m < search_radius_m + track.radius_m and not (track.is_closed or track.is_instance):
                    if box is UNKNOWN_EXTENT and track.shape is None and detection.label == track.label:
                        # The most common case of the call below, inlined.
                        log_odds = match_log_odds - distance_weight * distance_m * distance_m
                    else:
                        log_odds = self._model.score_detection(track, detection.label, position, box, gate_radius_m)
                    if log_odds > 0:
                        edges.append(
                            (log_odds + confirmed_log_odds if track in confirmed_tracks else log_odds, index, track)
                        )
        matches = solve_assignment(edges)
        is_unambiguous = len(matches) == len(edges)
        conflicts = [] if is_unambiguous else [(i, track) for _, i, track in edges if matches.get(i) is not track]
        return matches, conflicts
