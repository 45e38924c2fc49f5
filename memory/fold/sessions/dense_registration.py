"""Aligns a session and corrects its drift from `Frame.registration`, which needs no objects."""

import math
from collections.abc import Mapping

from scenemem.memory.events import Frame
from scenemem.memory.fold.sessions.amendments import AlignmentEstimate, AlignmentRecord, Amendments, RewindRequest
from scenemem.memory.fold.sessions.registration_config import DenseRegistrationConfig
from scenemem.memory.fold.sessions.session_state import SessionState
from scenemem.memory.geometry.transforms import IDENTITY, RigidTransform


def apply_registration(
    offset: int,
    frame: Frame,
    session: SessionState,
    sessions: Mapping[str, SessionState],
    amendments: Amendments,
    config: DenseRegistrationConfig,
) -> None:
    """The session's first registration aligns it, and each later one updates its drift correction.

    A registration relates logged poses. It is ignored if either session's poses were revised, or the other's were
    corrected for drift, and if the user has given the alignment.

    Raises:
        RewindRequest: The session's alignment changed.
    """
    assert frame.registration
    other = sessions.get(frame.registration.session)
    if (
        session.alignment_source in ("origin", "given")
        or not (other and other.is_localised and other.first_offset < session.first_offset)
        or other.drift.correction != IDENTITY
        or not amendments.revised_poses.keys().isdisjoint((session.name, other.name))
    ):
        return
    other_from_session = RigidTransform.from_yaw(frame.registration.yaw_deg, frame.registration.translation)
    measured = other.scene_from_session.compose(other_from_session)

    def compute_error_m(transform: RigidTransform) -> float:
        yaw_error = math.radians(abs(math.remainder(transform.yaw_deg - measured.yaw_deg, 360)))
        return math.dist(transform(frame.position), measured(frame.position)) + config.lever_arm_m * yaw_error

    if not session.is_registered:
        record = amendments.get_alignment_record(session.name)
        needs_alignment = compute_error_m(session.scene_from_session) > config.min_displacement_m
        if (needs_alignment or session.alignment_source == "adrift") and not (record and offset <= record.read_offset):
            estimate = AlignmentEstimate(measured, "estimated", True)
            amendments.alignment_records.append(
                AlignmentRecord(session.name, amendments.get_read_offset(offset), estimate)
            )
            raise RewindRequest(session.name)
        session.is_registered = session.is_converged = True
        session.alignment_source = "confirmed" if session.scene_from_session == IDENTITY else "estimated"
    if compute_error_m(session.drift.correction.compose(session.scene_from_session)) > config.min_drift_m:
        session.drift.correction = measured.compose(session.scene_from_session.inverse())
        session.record_correction(frame.seq)
