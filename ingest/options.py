"""User-facing options for data sources and perception. Each field has a command-line flag of the same name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from zlib import crc32

from scenemem.errors import SceneMemError

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
DEFAULT_IMAGE_TEXT = "google/siglip-base-patch16-224"
DEFAULT_SEGMENTER = "facebook/sam2.1-hiera-tiny"
KEYFRAME_MODES = ("auto", "none")
AXES = ("x", "y", "z", "-x", "-y", "-z")


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """How to read a data source. A field that is None is inferred from the data."""

    up: str | None = None  # the source's up axis: one of AXES
    depth_scale: float | None = None  # depth units per metre
    intrinsics: Sequence[float] | None = None
    trajectory: Path | None = None  # a pose file that overrides the source's poses
    mount: Sequence[float] | None = None  # a fixed world_from_camera: x, y, z, qx, qy, qz, qw
    check: bool = True  # whether to validate poses, intrinsics and depth scale against the images
    start: float | None = None  # the first frame's time, in Unix seconds
    topics: Sequence[str] = ()  # ROS topics to read
    world_frame: str | None = None  # the fixed tf frame
    date_order: str | None = None  # "dmy" or "mdy"
    zone: str | None = None  # the time zone of a table's naive timestamps
    label_space: Path | None = None  # the class names of a Hydra scene graph

    def __post_init__(self) -> None:
        if self.up not in (None, *AXES):
            raise SceneMemError(f"up must be one of {', '.join(AXES)}, not {self.up!r}")
        converters = (
            ("trajectory", Path),
            ("label_space", Path),
            ("mount", _flatten_values),
            ("intrinsics", _flatten_values),
        )
        for name, convert in converters:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, convert(value))


@dataclass(frozen=True, kw_only=True)
class PerceptionOptions:
    """Which models perception runs, and what it reports."""

    detector: str = DEFAULT_DETECTOR
    labels: Sequence[str] = ()  # the only classes to report; also accepts one comma-separated string
    threshold: float | None = None  # the detector's minimum score
    masks: str | None = None  # a SAM model
    image_text: str | None = DEFAULT_IMAGE_TEXT  # None disables rooms, attributes and embeddings
    people: bool = False  # report people, and do not redact them
    keyframes: str = "auto"  # one of KEYFRAME_MODES. "none" stores no depth keyframe, thumbnail or crop
    every_frame: bool = False  # disables keyframe selection
    device: str | None = None  # a torch device

    def __post_init__(self) -> None:
        if self.keyframes not in KEYFRAME_MODES:
            raise SceneMemError(f"keyframes must be one of {', '.join(KEYFRAME_MODES)}, not {self.keyframes!r}")
        labels = self.labels.split(",") if isinstance(self.labels, str) else self.labels
        object.__setattr__(self, "labels", tuple(label.strip() for label in labels if label.strip()))

    @property
    def fingerprint(self) -> str:
        """Identifies the options that determine which objects are found. Sessions that share it share objects."""
        values = (self.detector, sorted(self.labels), self.threshold, self.masks, self.image_text, self.people)
        return f"{crc32(repr(values).encode()):08x}"


def split_options(options: Mapping[str, Any]) -> tuple[SourceOptions, PerceptionOptions]:
    """Distribute keyword `options` between the two option classes."""
    perception = {field.name: options[field.name] for field in fields(PerceptionOptions) if field.name in options}
    source = {name: value for name, value in options.items() if name not in perception}
    return SourceOptions(**source), PerceptionOptions(**perception)


def _flatten_values(values: Any) -> tuple[float, ...]:
    """Flatten a matrix or a nested sequence into a tuple of floats."""
    return tuple(x for item in values for x in (_flatten_values(item) if hasattr(item, "__len__") else [float(item)]))
