"""Object-based relocalisation: estimates `scene_from_session` as a session accumulates tracks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from math import dist
from operator import sub
from statistics import fmean, median

from scenemem.memory.fold.sessions.amendments import AlignmentEstimate, AlignmentRecord, Amendments, RewindRequest
from scenemem.memory.fold.sessions.registration_config import LandmarkRegistrationConfig
from scenemem.memory.fold.sessions.session_state import SessionState
from scenemem.memory.fold.tracking.object_registry import ObjectRegistry
from scenemem.memory.fold.tracking.scene_object import SceneObject
from scenemem.memory.fold.tracking.track import Track
from scenemem.memory.geometry.points import Point
from scenemem.memory.geometry.transforms import IDENTITY, RigidTransform


@dataclass(frozen=True, slots=True)
class SessionAlignmentConfig:
    """Scores and margins are log-odds. The logged frame is the hypothesis that `scene_from_session` is the identity."""

    check_growth_factor: float = 1.25  # of the observation count, from one check to the next
    max_tracks: int = 120  # a check subsamples the session's tracks to this count
    max_anchor_tracks: int = 8  # the latest tracks that support the logged frame, which it adds to the subsample
    final_confirmation_count: int = 40  # of observations; past it, a confirmed alignment is not checked again

    # Fast path: the logged frame is confirmed without a search if this fraction of the tracks is within the tolerance.
    fast_path_tolerance_m: float = 0.2
    fast_path_inlier_fraction: float = 0.75

    min_inliers: int = 3
    min_inlier_fraction: float = 0.4  # of the tracks in the mapped region; before convergence, also of all tracks
    min_score: float = 4.0  # log(landmark count) is added, since a larger scene has more chance matches
    # A transform must score this much, plus this multiple of the logged frame's score.
    min_margin_over_logged: float = 5.0
    logged_score_factor: float = 1.1
    min_uniqueness_margin: float = 2.0  # over every distinct transform
    convergence_margin: float = 20.0  # over the minimum score; half of it is required over every distinct transform

    # A distinct transform needs more inliers, because of perceptual aliasing. Identically furnished rooms differ by a
    # multiple of 90 degrees in yaw, which the odometry frame after a reboot rarely does.
    right_angle_tolerance_deg: float = 3.0
    min_inliers_oblique: int = 4
    min_inliers_right_angle: int = 6  # if the logged frame conflicts with the map
    min_inliers_aliased_room: int = 12  # if the logged frame is plausible too

    # The logged frame is kept, however well a transform scores, unless the tracks contradict it. They do not if
    # this fraction of those in the mapped region match, or if those that the transform leaves unexplained score this.
    decisive_logged_inlier_fraction: float = 0.75
    decisive_exclusive_score: float = 4.0

    min_distinct_distance_m: float = 1.0  # two transforms are distinct if they map the tracks further apart
    min_displacement_m: float = 0.4  # partial views shift centres this much, and data association tolerates it
    min_refinement_m: float = 0.08  # an estimate is replaced only if that moves some track further
    min_adrift_disappearances: int = 5  # a session that misses this many objects, and matches almost none, is adrift
    registration: LandmarkRegistrationConfig = LandmarkRegistrationConfig()


class SessionAligner:
    def __init__(
        self,
        sessions: Mapping[str, SessionState],
        objects: ObjectRegistry,
        config: SessionAlignmentConfig = SessionAlignmentConfig(),
    ) -> None:
        self._sessions, self._objects, self._config = sessions, objects, config

    def update_alignment(self, session: SessionState, offset: int, amendments: Amendments) -> None:
        """Re-estimate the alignment after the frame at log `offset`, if a check is due.

        A check is due when the observation count has grown enough, or a track supports the logged frame against the
        current transform. Neither depends on how events are batched.

        Raises:
            RewindRequest: The transform changed, or the session became or ceased to be adrift.
        """
        config, is_confirmed = self._config, session.alignment_source == "confirmed"
        observation_count = len(session.reliable_tracks) + (0 if is_confirmed else session.disappearance_count)
        if not self._collect_anchor_tracks(session) and (
            observation_count < session.next_alignment_check
            or observation_count == 0
            or (is_confirmed and session.next_alignment_check > config.final_confirmation_count)
        ):
            return
        session.next_alignment_check = max(
            observation_count + 1, math.ceil(observation_count * config.check_growth_factor)
        )
        record = amendments.get_alignment_record(session.name)
        if record and offset <= record.read_offset:
            return

        tracks = [track for track in session.reliable_tracks if track.detection_count]
        tracks = tracks[:: -math.ceil(len(tracks) / config.max_tracks) or 1]
        tracks += [track for track in session.anchor_tracks if track.detection_count and track not in tracks]
        alignment = self._estimate_alignment(session, tracks, amendments)
        session.is_converged = alignment.is_converged
        has_same_transform = alignment.scene_from_session == session.scene_from_session
        if has_same_transform and (alignment.source == "adrift") == (session.alignment_source == "adrift"):
            session.alignment_source = alignment.source
            return
        amendments.alignment_records.append(
            AlignmentRecord(session.name, amendments.get_read_offset(offset), alignment)
        )
        raise RewindRequest(session.name)

    def _collect_anchor_tracks(self, session: SessionState) -> bool:
        """Add the new tracks that match the map only at their logged positions. Return whether there were any."""
        if session.scene_from_session == IDENTITY or session.screened_track_count == len(session.reliable_tracks):
            return False
        session_from_scene = session.scene_from_session.inverse()
        anchor_tracks = [
            track
            for track in session.reliable_tracks[session.screened_track_count :]
            if self._has_landmark_at(session_from_scene(track.position), track.concept, session)
            and not self._has_landmark_at(track.position, track.concept, session)
        ]
        session.screened_track_count = len(session.reliable_tracks)
        session.anchor_tracks = (session.anchor_tracks + anchor_tracks)[-self._config.max_anchor_tracks :]
        return bool(anchor_tracks)

    def _has_landmark_at(self, position: Point, concept: str, session: SessionState) -> bool:
        radius_m = self._config.min_displacement_m
        return any(
            landmark.concept == concept and dist(landmark.position, position) < radius_m
            for obj in self._objects.spatial_index.query_radius(position, radius_m)
            if (landmark := self._find_landmark(obj, session))
        )

    def _estimate_alignment(
        self, session: SessionState, tracks: list[Track], amendments: Amendments
    ) -> AlignmentEstimate:
        config, objects = self._config, self._objects
        is_in_logged_frame = session.scene_from_session == IDENTITY
        revisits = [
            (landmark.position, track.position)
            for track in tracks
            if (landmark := self._find_landmark(objects.object_by_track.get(track), session))
        ]
        min_inliers = max(config.fast_path_inlier_fraction * len(tracks), config.min_inliers)
        if is_in_logged_frame and len(revisits) >= min_inliers and self._count_unmoved(revisits) >= min_inliers:
            return AlignmentEstimate(IDENTITY, "confirmed", True)  # the common case, at a cost independent of the scene

        if len(tracks) >= config.min_inliers:
            candidates = (self._find_landmark(obj, session) for obj in objects.by_id.values())
            landmarks = sorted(filter(None, candidates), key=lambda track: track.creation_order)
            if len(landmarks) >= config.min_inliers and (
                alignment := self._register_tracks(tracks, landmarks, session, amendments)
            ):
                return alignment
        is_lost = (
            session.disappearance_count >= config.min_adrift_disappearances
            and len(revisits) < min(session.disappearance_count, max(len(tracks), 4)) / 4
        )
        is_adrift = session.alignment_source == "adrift" or (is_in_logged_frame and is_lost)
        if session.inherited_alignment and not is_adrift:
            return session.inherited_alignment
        return AlignmentEstimate(IDENTITY, "adrift" if is_adrift else "assumed", False)

    def _find_landmark(self, obj: SceneObject | None, session: SessionState) -> Track | None:
        """Return the object's latest track from a session that precedes `session` and is not adrift."""
        for track in reversed(obj.tracks if obj else ()):
            other = self._sessions.get(track.session)  # None for an object that a user added
            if other and other.first_offset < session.first_offset and other.alignment_source != "adrift":
                return track if other.is_localised or not session.inherited_alignment else None
        return None

    def _count_unmoved(self, revisits: list[tuple[Point, Point]]) -> int:
        """Count the (landmark, track) positions that coincide, up to a common translation too small to correct."""
        displacements = [tuple(map(sub, new, old)) for old, new in revisits]
        common_displacement = [median(axis) for axis in zip(*displacements, strict=True)]
        if math.hypot(*common_displacement) > self._config.min_displacement_m:
            return 0
        tolerance_m = self._config.fast_path_tolerance_m
        return sum(dist(displacement, common_displacement) < tolerance_m for displacement in displacements)

    def _register_tracks(
        self, tracks: list[Track], landmarks: list[Track], session: SessionState, amendments: Amendments
    ) -> AlignmentEstimate | None:
        """Return the alignment that registration supports, or None if it is inconclusive.

        `tracks` already have the session's current transform applied, so the results are relative to that transform.
        """
        # NumPy and SciPy are slow to import.
        from scenemem.memory.fold.sessions.landmark_registration import LandmarkRegistration, RegistrationResult

        config = self._config
        min_score = config.min_score + math.log(len(landmarks))

        def compute_displacements(a: RigidTransform, b: RigidTransform) -> list[float]:
            return [dist(a(track.position), b(track.position)) for track in tracks]

        def is_supported(result: RegistrationResult) -> bool:
            min_inliers = max(config.min_inliers, config.min_inlier_fraction * result.mapped_count)
            return result.score >= min_score and result.inlier_count >= min_inliers

        registration, current = LandmarkRegistration(tracks, landmarks, config.registration), session.scene_from_session
        logged = registration.evaluate_transform(current.inverse())
        hypotheses = [registration.refine_transform(IDENTITY), *registration.search_transforms()]
        best, *alternatives = sorted(hypotheses, key=lambda result: -result.score)
        is_preferred = best.score >= config.min_margin_over_logged + config.logged_score_factor * max(logged.score, 0)
        displacement_m = fmean(compute_displacements(best.transform, logged.transform))
        is_candidate = is_supported(best) and displacement_m > config.min_displacement_m
        if is_candidate and registration.compute_exclusive_score(logged, best) >= config.decisive_exclusive_score:
            return AlignmentEstimate(IDENTITY, "confirmed", True)
        if is_candidate and is_preferred and displacement_m > config.min_distinct_distance_m:
            has_conflicts = 2 * (logged.mapped_count - logged.inlier_count) >= best.inlier_count
            if is_supported(logged) and logged.inlier_count >= (
                config.decisive_logged_inlier_fraction * logged.mapped_count
            ):
                is_preferred = False
            elif best.inlier_count < self._get_min_inliers(best.transform.compose(current), has_conflicts):
                # A transform that the user gave for another session is a known frame, and so no coincidence.
                amendments.ambiguous_sessions.add(session.name)
                is_preferred = any(
                    fmean(compute_displacements(best.transform, given.compose(logged.transform)))
                    < config.min_displacement_m
                    for given in set(amendments.explicit_alignments.values())
                )
        if is_candidate and is_preferred:
            distinct_results = [
                result
                for result in alternatives
                if max(compute_displacements(result.transform, best.transform)) > config.min_distinct_distance_m
            ]
            margin = best.score - max(result.score for result in (logged, *distinct_results))
            is_converged = (
                best.score >= min_score + config.convergence_margin and margin >= config.convergence_margin / 2
            )
            change_m = max(compute_displacements(best.transform, IDENTITY))
            is_refinement = session.alignment_source == "estimated" and change_m < config.min_distinct_distance_m
            is_unique = (
                margin >= config.min_uniqueness_margin and best.inlier_count >= config.min_inlier_fraction * len(tracks)
            )
            if is_refinement or is_converged or is_unique:
                scene_from_session = best.transform.compose(current) if change_m > config.min_refinement_m else current
                return AlignmentEstimate(scene_from_session, "estimated", is_converged)
        return AlignmentEstimate(IDENTITY, "confirmed", True) if is_supported(logged) else None

    def _get_min_inliers(self, scene_from_session: RigidTransform, logged_frame_has_conflicts: bool) -> int:
        """Return the inlier count that is required to replace the logged frame with a distinct transform."""
        config = self._config
        if abs(math.remainder(scene_from_session.yaw_deg, 90)) > config.right_angle_tolerance_deg:
            return config.min_inliers_oblique
        return config.min_inliers_right_angle if logged_frame_has_conflicts else config.min_inliers_aliased_room
