"""The persistence filter's state for one track, and the statistics from which its sensor model is calibrated."""


class PersistenceState:
    __slots__ = (
        "evidence", "false_negative_count", "free_view_count", "max_detection_range_m", "miss_count",
        "miss_image_name", "occupied_view_count", "redetection_index", "revisit_count", "sampled_view_count",
        "surface_points",
    )  # fmt: skip

    def __init__(self) -> None:
        self.evidence = 0.0  # the sum of the log-likelihood ratios since the last detection. It is never positive
        self.miss_image_name: str | None = None  # of a frame that lowered `evidence`
        self.revisit_count = 0  # consecutive earlier sessions that observed the object at this location

        self.miss_count = 0  # clear views without a detection, since the last detection
        self.false_negative_count = 0  # such views before the last detection
        self.redetection_index = 0  # of the session's last frame that detected it after a miss
        self.max_detection_range_m = 0.0  # over frames with depth

        # From the first views with depth that reported an instance:
        self.sampled_view_count = 0
        self.occupied_view_count = self.free_view_count = 0  # the results of the box occupancy test
        self.surface_points = b""  # see `surface_samples`

    def reset_evidence(self, frame_index: int) -> None:
        """Record a detection that follows a miss."""
        self.false_negative_count += self.miss_count
        self.evidence, self.miss_count, self.miss_image_name, self.redetection_index = 0.0, 0, None, frame_index

    def inherit_from(self, earlier: "PersistenceState") -> None:
        """Continue the state of an earlier track at this location. A revisit may report an instance without depth."""
        self.revisit_count = earlier.revisit_count + 1
        if earlier.sampled_view_count and not self.sampled_view_count:
            self.sampled_view_count, self.surface_points = earlier.sampled_view_count, earlier.surface_points
            self.occupied_view_count, self.free_view_count = earlier.occupied_view_count, earlier.free_view_count
            self.max_detection_range_m = earlier.max_detection_range_m

    def merge_from(self, other: "PersistenceState") -> None:
        self.max_detection_range_m = max(self.max_detection_range_m, other.max_detection_range_m)
        self.revisit_count = max(self.revisit_count, other.revisit_count)
        self.surface_points += other.surface_points
