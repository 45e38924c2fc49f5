"""The parameters of session registration, in a separate module so that they can be imported without SciPy."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class LandmarkRegistrationConfig:
    max_correspondences: int = 400  # the most distinctive track-landmark pairs are used for hypotheses
    max_hypotheses: int = 40
    consistency_tolerance_m: float = 0.5  # between the distance of two tracks and the distance of their landmarks
    neighbour_count: int = 12  # nearest landmarks that are scored for each track
    min_label_agreement: float = 0.4  # for a correspondence between instances of different concepts
    position_error_m: float = 0.15  # of a box centre
    position_error_per_extent: float = 0.08  # added for each metre of extent, since large objects are seen in part
    match_likelihood_ratio: float = 150.0  # of an exact match with a landmark that is unique in its neighbourhood
    size_weight: float = 3.0  # log-odds per unit of size dissimilarity
    ambiguity_radius_m: float = 2.5  # landmarks of one concept within this radius share the likelihood ratio
    mapped_radius_m: float = 1.5  # a track this close to a landmark lies in the mapped region
    unmatched_track_likelihood: float = 0.3  # that a track in the mapped region is a new or moved object
    observed_radius_m: float = 1.0  # a landmark this close to a track should have been observed again
    unmatched_landmark_likelihood: float = 0.85  # that such a landmark was not
    min_exclusive_gain: float = 2.0  # log-odds; a smaller difference between two matches of a track is position noise


@dataclass(frozen=True, slots=True)
class DenseRegistrationConfig:
    """Each is the largest difference between two transforms, at points `lever_arm_m` from the camera."""

    lever_arm_m: float = 2.0
    min_displacement_m: float = 0.4  # a smaller one is drift, and does not change the session's alignment
    min_drift_m: float = 0.04  # a smaller one is registration noise, and is not corrected
