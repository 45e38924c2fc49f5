"""The metric-semantic map of a window of keyframes, which is the input of object and room segmentation."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.ingest.perception.frames.transient_masking import mark_transients
from scenemem.ingest.perception.mapping.feature_fusion import fuse_features
from scenemem.ingest.perception.mapping.floor_estimation import estimate_floor
from scenemem.ingest.perception.mapping.segment_projection import project_supervoxels
from scenemem.ingest.perception.mapping.supervoxels import extract_supervoxels
from scenemem.ingest.perception.mapping.voxel_fusion import fuse_voxels
from scenemem.ingest.perception.mapping.wall_planes import detect_wall_supervoxels, estimate_manhattan_yaw
from scenemem.ingest.perception.vocabulary import ClassVocabulary
from scenemem.memory.geometry.arrays import Floats, Mask

MAT_CLASSES = ("rug", "doormat", "bath mat", "yoga mat", "bathroom scale")  # objects that are coplanar with the floor
MIN_MAT_PROBABILITY = 0.4  # for a floor supervoxel to be an object candidate


class LocalMap:
    """Supervoxels with semantics, the floor and the walls. Its frame is the world's, translated to a nearby origin.

    Args:
        keyframes: The window, in time order.
        vocabulary: The object classes.
        class_embeddings: (classes, dimensions) text embeddings; None without an image-text model.
        previous_floor_z: The floor height at the end of the previous window, or NaN.
        structure_prior: Gives the probability of wall, floor or ceiling at (N, 3) points that no patch covers.
    """

    def __init__(
        self,
        keyframes: Sequence[Keyframe],
        vocabulary: ClassVocabulary,
        class_embeddings: Floats | None,
        previous_floor_z: float = np.nan,
        structure_prior: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self.keyframes, self.vocabulary = keyframes, vocabulary
        self.camera_positions = np.array([keyframe.camera_position for keyframe in keyframes])
        self.supervoxels = supervoxels = extract_supervoxels(fuse_voxels([keyframe.voxels for keyframe in keyframes]))
        mark_transients(keyframes, supervoxels.index_images)
        self.projections = list(project_supervoxels(supervoxels, keyframes))
        self.semantics = None if class_embeddings is None else fuse_features(supervoxels, keyframes, class_embeddings)
        self._has_embedding = self.semantics.weights > 0 if self.semantics else np.zeros(len(supervoxels), bool)
        self._structure_prior = structure_prior(supervoxels.positions) * ~self._has_embedding if structure_prior else 0
        floor_classes = vocabulary.is_structure | vocabulary.get_class_mask("stairs", *MAT_CLASSES)
        floor_probabilities = np.where(self._has_embedding, self.sum_probabilities(floor_classes), 1)
        self.floor = estimate_floor(supervoxels, self.camera_positions, floor_probabilities, previous_floor_z)
        self.wall_mask = detect_wall_supervoxels(supervoxels, self.sum_probabilities(vocabulary.is_structure))
        self.manhattan_yaw = estimate_manhattan_yaw(supervoxels)

    def sum_probabilities(self, class_mask: Mask) -> Floats:
        """Return each supervoxel's probability of any class in `class_mask`."""
        probabilities = self.semantics.sum_probabilities(class_mask) if self.semantics else np.float32(0)
        includes_structure = class_mask[self.vocabulary.is_structure].all()
        return np.asarray(probabilities * self._has_embedding + includes_structure * self._structure_prior, np.float32)

    @cached_property
    def object_candidate_mask(self) -> Mask:
        """The supervoxels that have an embedding and are not bare floor."""
        is_mat = self.sum_probabilities(self.vocabulary.get_class_mask(*MAT_CLASSES)) > MIN_MAT_PROBABILITY
        candidates: Mask = self._has_embedding & (~self.floor.is_floor | is_mat)
        return candidates
