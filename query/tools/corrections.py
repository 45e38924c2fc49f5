"""Tools that write corrections. They accept only ids, so that an ambiguous phrase never modifies the wrong object."""

from abc import abstractmethod
from typing import Annotated

from pydantic import Field

from scenemem.memory.fields import Id, Label
from scenemem.query.corrections import CorrectionWriter
from scenemem.query.tools.base import ImageArgument, PhraseArgument, Tool, ToolResult, decode_image
from scenemem.query.tools.context import ToolContext
from scenemem.query.zones import draw_zone, remove_zone

VectorArgument = Annotated[list[float], Field(min_length=3, max_length=3)]
VertexArgument = Annotated[list[float], Field(min_length=2, max_length=2)]


class CorrectionToolResult(ToolResult):
    done: str


class CorrectionTool(Tool):
    is_write = True
    is_destructive = True

    def run(self, context: ToolContext) -> CorrectionToolResult:
        return CorrectionToolResult(done=self.apply_correction(CorrectionWriter(context.store, context.scene), context))

    @abstractmethod
    def apply_correction(self, corrections: CorrectionWriter, context: ToolContext) -> str:
        """Append the correction, and return a confirmation for the model."""


class AddNoteTool(CorrectionTool):
    """Attach a note to an object, such as whose it is. find searches notes and shows them."""

    is_destructive = False

    id: Id
    text: PhraseArgument

    def apply_correction(self, corrections: CorrectionWriter, context: ToolContext) -> str:
        node = context.get_entity(self.id, "object")
        corrections.note(node["id"], self.text)
        return f"Noted on {node['label']} {node['id']}."


class TeachNameTool(CorrectionTool):
    """Teach a name, such as "my mug", with a photo. find then knows the object by that name."""

    name: Label
    image: ImageArgument

    def apply_correction(self, corrections: CorrectionWriter, context: ToolContext) -> str:
        context.lookup.teach(self.name, decode_image(self.image), scene=context.scene)
        return f"Taught. Call find with {self.name!r}."


class AddObjectTool(CorrectionTool):
    """Add an object that the memory missed. Call find first."""

    is_destructive = False

    label: Label
    position: VectorArgument = Field(description="Its centre.")
    size: VectorArgument | None = None
    yaw_deg: float = 0.0

    def apply_correction(self, corrections: CorrectionWriter, context: ToolContext) -> str:
        return f"Added {self.label} {corrections.add_object(self.label, self.position, self.size, self.yaw_deg)}."


class SetBoxTool(CorrectionTool):
    """Correct an object's bounding box. An omitted value stays as it is."""

    id: Id
    position: VectorArgument | None = Field(None, description="Its centre.")
    size: VectorArgument | None = None
    yaw_deg: float | None = None

    def apply_correction(self, corrections: CorrectionWriter, context: ToolContext) -> str:
        node = context.get_entity(self.id, "object")
        corrections.set_box(node["id"], self.position, self.size, self.yaw_deg)
        return f"Set the box of {node['label']} {node['id']}."


class RenameObjectTool(CorrectionTool):
    """Correct an object's label."""

    id: Id
    label: Label

    def apply_correction(self, corrections: CorrectionWriter, context: ToolContext) -> str:
        node = context.get_entity(self.id, "object")
        corrections.rename(node["id"], self.label)
        return f"{node['label']} {node['id']} is now labelled {self.label}."


class MergeObjectsTool(CorrectionTool):
    """Say that several objects of the memory are one thing."""

    ids: list[Id] = Field(min_length=2, max_length=20)

    def apply_correction(self, corrections: CorrectionWriter, context: ToolContext) -> str:
        corrections.merge(*(context.get_entity(object_id, "object")["id"] for object_id in self.ids))
        merged = context.get_entity(self.ids[0], "object")
        return f"They are now {merged['label']} {merged['id']}."


class SplitObjectTool(CorrectionTool):
    """Say that one of an object's sightings was of another thing, which then becomes an object of its own."""

    sighting: Id = Field(description="One of the sightings that history lists.")

    def apply_correction(self, corrections: CorrectionWriter, context: ToolContext) -> str:
        corrections.split(self.sighting)
        return "Split. Call find to see both objects."


class ForgetObjectTool(CorrectionTool):
    """Remove an object that is not real. It stays out when it is detected there again."""

    id: Id

    def apply_correction(self, corrections: CorrectionWriter, context: ToolContext) -> str:
        node = context.get_entity(self.id, "object")
        corrections.forget(node["id"])
        return f"Forgot {node['label']} {node['id']}."


class NameRoomTool(CorrectionTool):
    """Give a room a name, such as "the guest room", by which it can then be found."""

    id: Id = Field(description="The room's id, from describe_scene.")
    name: Label

    def apply_correction(self, corrections: CorrectionWriter, context: ToolContext) -> str:
        node = context.get_entity(self.id, "room")
        corrections.name_room(node["id"], self.name)
        return f"{node['label']} {node['id']} is now called {self.name}."


class DrawZoneTool(CorrectionTool):
    """Create or replace a named zone on the map. Routes and patrols do not enter a keep-out zone."""

    name: Label
    polygon: list[VertexArgument] = Field(description="[x, y] vertices. Two are a rectangle's opposite corners.")
    keep_out: bool = False
    level: int | None = Field(None, description="Default: every floor.")

    def apply_correction(self, corrections: CorrectionWriter, context: ToolContext) -> str:
        draw_zone(context.store, context.scene, self.name, self.polygon, keep_out=self.keep_out, level=self.level)
        return f"Drew the zone {self.name}."


class RemoveZoneTool(CorrectionTool):
    """Remove a zone that describe_scene lists."""

    name: Label

    def apply_correction(self, corrections: CorrectionWriter, context: ToolContext) -> str:
        remove_zone(context.store, context.scene, self.name)
        return f"Removed the zone {self.name}."
