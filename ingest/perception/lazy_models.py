"""Loads the models only when a keyframe needs them, and runs them in batches."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from scenemem.ingest.perception.frames.keyframe import Keyframe
from scenemem.ingest.perception.models import PerceptionModels


class LazyModels:
    """Holds the models, or a function that loads them on first use."""

    def __init__(self, models: PerceptionModels | Callable[[], PerceptionModels]) -> None:
        self._source = models

    @property
    def loaded(self) -> PerceptionModels | None:
        return self._source if isinstance(self._source, PerceptionModels) else None

    @property
    def may_have_image_text(self) -> bool:
        """True until the models are loaded."""
        return not self.loaded or bool(self.loaded.image_text)

    def load(self) -> PerceptionModels:
        if not isinstance(self._source, PerceptionModels):
            self._source = self._source()
        return self._source

    def run_inference(self, keyframes: Iterable[Keyframe], *, with_patches: bool = True) -> None:
        """Set the `model_outputs` of pending `keyframes`, and remove the people that the detector finds in them."""
        for _, group in groupby(keyframes, lambda keyframe: keyframe.colour.shape):
            self._run_batches(list(group), with_patches=with_patches)

    def _run_batches(self, keyframes: Sequence[Keyframe], *, with_patches: bool) -> None:
        models = self.load()
        for start in range(0, len(keyframes), models.detector.batch_size):
            batch = keyframes[start : start + models.detector.batch_size]
            results = models.run_inference(batch, with_patches=with_patches)
            for keyframe, (outputs, person_mask) in zip(batch, results, strict=True):
                keyframe.set_model_outputs(outputs, person_mask)
