"""The tool base class, and shared argument and result types.

A tool's docstring is its description for the model, and its fields are its arguments.
"""

import base64
import inspect
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Self, get_type_hints

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer
from pydantic.alias_generators import to_snake
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema, to_json

from scenemem.errors import SceneMemError
from scenemem.memory.fields import Coordinate
from scenemem.query.tools.context import ToolContext

MAX_RESULT_BYTES = 6000
MAX_RESULT_ITEMS = 50


def _parse_position(value: Any) -> Any:
    """Convert "x, y, z" to a list of floats, since models often send a position as a string."""
    if isinstance(value, str) and "," in value:
        with suppress(ValueError):
            return [float(coordinate) for coordinate in value.strip("[]() ").split(",")]
    return value


def decode_image(image: str) -> bytes:
    """Decode an image given as base64 or as a data URL."""
    try:
        return base64.b64decode(image.rpartition(",")[2])
    except ValueError:
        raise SceneMemError("image is the photo's content, in base64 or as a data URL.") from None


# Argument types. A position is a list, since some providers do not support tuple schemas.
PhraseArgument = Annotated[str, Field(min_length=1, max_length=2000)]
LocationArgument = Annotated[
    PhraseArgument | Annotated[list[Coordinate], Field(min_length=3, max_length=3)], BeforeValidator(_parse_position)
]
# Never a file path: a client must not be able to read the server's files.
ImageArgument = Annotated[
    str, Field(max_length=2**24, description="A photo of the object, in base64 or as a data URL.")
]
TimeArgument = Annotated[str, Field(max_length=200)]
TIME_FORMATS = "2027-01-04T09:00Z, a date, yesterday, 3 days ago or a session's name"

# Result types. Numbers are rounded to save tokens.
RoundedFloat = Annotated[float, AfterValidator(lambda value: round(value, 2) + 0.0)]
RoundedPosition = list[RoundedFloat]
UtcTimestamp = Annotated[
    datetime, PlainSerializer(lambda time: f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}", return_type=str)
]
Caveat = Annotated[str | None, Field(description="Tell the user: the phrase fits others too, or not in full.")]


class ResultModel(BaseModel):
    """Base class of results and their nested items. None fields are omitted from the JSON."""

    model_config = ConfigDict(defer_build=True, from_attributes=True, ser_json_bytes="base64")


class ToolResult(ResultModel):
    cut: str | None = Field(None, description="Present only if something was left out: what, and how to get it.")

    @property
    def text(self) -> str:
        return self.model_dump_json(exclude_none=True)

    def truncate_to_limit(self, hint: str) -> Self:
        """Truncate the largest lists in place until the JSON fits MAX_RESULT_BYTES, and record that in `cut`."""
        original_lengths = {name: len(value) for name, value in self if isinstance(value, list)}
        original_notice = self.cut
        while (excess_bytes := len(self.text.encode()) - MAX_RESULT_BYTES) > 0:
            byte_sizes = {
                name: len(to_json(items, exclude_none=True))
                for name in original_lengths
                if (items := getattr(self, name))
            }
            if not byte_sizes:
                break
            name = max(byte_sizes, key=byte_sizes.__getitem__)
            items = getattr(self, name)
            keep_count = max(len(items) * (byte_sizes[name] - excess_bytes) // byte_sizes[name], len(items) // 2)
            setattr(self, name, items[:keep_count])
            lengths = {name: len(getattr(self, name)) for name in original_lengths}
            parts = [
                f"{lengths[name]} of {count} {name}"
                for name, count in original_lengths.items()
                if lengths[name] < count
            ]
            self.cut = f"Too long: only the first {' and '.join(parts)}. {original_notice or hint}"
        return self


class ImageToolResult(ToolResult):
    jpegs: tuple[bytes, ...] = Field(exclude=True)


class Tool(BaseModel, ABC):
    model_config = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    is_write: ClassVar[bool] = False
    is_destructive: ClassVar[bool] = False  # modifies or deletes data, rather than only adding to it
    returns_images: ClassVar[bool] = False  # its result is an ImageToolResult
    truncation_hint: ClassVar[str] = "Ask for less, or use cypher."

    scene: str | None = Field(None, max_length=200, description="Needed only where the store has several scenes.")

    @abstractmethod
    def run(self, context: ToolContext) -> ToolResult: ...

    @classmethod
    def get_name(cls) -> str:
        """Return the name that the model calls: "describe_room" for DescribeRoomTool."""
        return to_snake(cls.__name__.removesuffix("Tool"))

    @classmethod
    def get_description(cls) -> str:
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split())

    @classmethod
    def get_input_schema(cls) -> dict[str, Any]:
        return cls.model_json_schema(schema_generator=_CompactSchemaGenerator)

    @classmethod
    def get_output_schema(cls) -> dict[str, Any]:
        result_type: type[ToolResult] = get_type_hints(cls.run)["return"]
        return result_type.model_json_schema(schema_generator=_CompactSchemaGenerator, mode="serialization")


class _CompactSchemaGenerator(GenerateJsonSchema):
    """Omits titles and null types, since the schemas are sent with every prompt."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return {key: value for key, value in super().default_schema(schema).items() if value is not None}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        json_schema = super().model_schema(schema)
        return {key: value for key, value in json_schema.items() if key not in ("title", "description")}
