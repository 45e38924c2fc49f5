"""The persistence filter: the log-odds that an object is at a location is a prior plus the evidence of each view.

It decides every change. Later views make an object missing, and earlier views show that a new object has appeared.
"""

import math
from dataclasses import dataclass

from scenemem.memory.fold.change_detection.surface_samples import SurfaceSamplerConfig
from scenemem.memory.fold.tracking.track import Track


@dataclass(frozen=True, slots=True)
class PersistenceConfig:
    """The parameters of the filter and of `InverseSensorModel`. A positive log-odds means that the object is there."""

    absent_log_odds: float = -3.0  # the one decision threshold: below it, a location is empty

    # Priors.
    prior_log_odds: float = 5.5  # that an object is where another session observed it
    same_session_log_odds: float = 2.0  # added within one session, in which objects rarely move
    max_revisit_count: int = 50  # the prior odds grow with the observations at a location, up to this many sessions
    earlier_prior_log_odds: float = 1.5  # that a new object was there before, with too few detections to confirm it

    # A clear view without a detection has the log-likelihood ratio log(1 - recall). The recall is estimated online.
    max_recall: float = 0.85  # since the misses of consecutive frames are correlated
    recall_prior_views: int = 40  # pseudo-counts of the scene's recall in an object's, and of 1 in the scene's
    unverified_recall_factor: float = 0.5  # where depth cannot show free space around the object: a mug on a table
    max_range_ratio: float = 1.25  # of the longest detection range: beyond it, the recall is 0
    floor_separation_m: float = 2.0  # without depth, a camera this far above or below is on another floor
    shared_box_gate_scale: float = 2.0  # in real images, one box often covers two objects within this gate

    # The log-likelihood ratios of one depth grid, for an instance.
    occupied_log_odds: float = 6.0  # it shows the surface, or the box occupied
    free_surface_log_odds: float = -3.2  # it sees through `free_fraction` of the surface points, or more
    free_box_log_odds: float = -2.3
    neutral_fraction: float = 0.22  # of the surface points: the ratio is 0 here, and linear on each side
    free_fraction: float = 0.6
    min_surface_width_m: float = 0.2  # a narrower instance would fail the surface test by alignment error alone
    sampled_view_count: int = 16  # a track's first views provide its surface points and calibrate the box test
    surface: SurfaceSamplerConfig = SurfaceSamplerConfig()

    # Depth cannot separate a flat instance from its wall, so the detector's misses count within these limits.
    max_flat_thickness_m: float = 0.15
    flat_side_range_m: tuple[float, float] = (0.4, 1.5)  # a taller one is a door or a curtain, which moves in place
    min_flat_label_probability: float = 0.7
    min_flat_view_count: int = 8

    # The source of `Frame.presence` registers sessions by itself. It counts only where the scene's alignment agrees.
    max_source_position_error_m: float = 0.6
    late_data_tolerance_s: float = 10.0  # robots that run concurrently are never exactly synchronised


class PersistenceFilter:
    """Evidence is a sum of log-likelihood ratios, clamped at 0: no view makes an object likelier than a detection."""

    def __init__(self, config: PersistenceConfig = PersistenceConfig()) -> None:
        self._config = config

    def is_absent(self, track: Track, session_name: str, evidence: float) -> bool:
        """Return whether `evidence`, from the views of session `session_name`, shows the track's location empty."""
        return self._compute_prior(track, session_name) + evidence < self._config.absent_log_odds

    def convert_source_log_odds(self, track: Track, session_name: str, log_odds: float) -> float:
        """Return the evidence that is as near the threshold as `log_odds`, which a source summed from a prior of 0."""
        threshold = self._config.absent_log_odds
        return min(log_odds, 0.0) * (threshold - self._compute_prior(track, session_name)) / threshold

    def is_previously_absent(self, track: Track, evidence: float = 0.0) -> bool:
        """Return whether a new track's location was empty before, given the `evidence` of earlier views.

        `Instance.prior_presence` replaces that evidence, since it comes from the same depth at a higher resolution.
        """
        return (track.prior_presence or self._config.earlier_prior_log_odds + evidence) < self._config.absent_log_odds

    def is_previously_occupied(self, evidence: float) -> bool:
        return self._config.earlier_prior_log_odds + evidence > -self._config.absent_log_odds

    def _compute_prior(self, track: Track, session_name: str) -> float:
        """Return the prior log-odds. By the rule of succession, the odds are proportional to the observation count."""
        config = self._config
        log_odds, count = config.prior_log_odds, min(track.persistence.revisit_count, config.max_revisit_count)
        if track.session == session_name:
            log_odds, count = log_odds + config.same_session_log_odds, max(count, track.detection_count)
        return log_odds + math.log(max(count, 1))
