"""`scenemem correct`: manual corrections of the scene graph."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from scenemem.cli_utils import json_option, open_memory, print_json, print_table, scene_option

if TYPE_CHECKING:
    from scenemem.query.corrections import CorrectionWriter

_KEY_META_NAME = "scenemem.correction_key"


@click.group()
@click.option("--key", help="An idempotency key: repeating the command has no effect, and `undo KEY` reverts it.")
def command(key: str | None) -> None:
    """Correct the scene graph. Corrections are events, so they survive replay, export and import.

    \b
    scenemem correct rename o-mon-17-0 "recycling bin"
    scenemem correct note o-mon-17-0 "emptied on Fridays"
    scenemem correct add "fire extinguisher" --position 2.1,-0.4,0.9
    scenemem correct box o-mon-17-0 --size 0.4,0.4,0.7
    scenemem correct name-room bedroom "guest room"
    scenemem correct retract tue
    """
    click.get_current_context().meta[_KEY_META_NAME] = key


def _open_corrections(scene: str | None) -> "CorrectionWriter":
    return open_memory().correct(scene, key=click.get_current_context().meta[_KEY_META_NAME])


def _parse_vector(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    try:
        x, y, z = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter(f"expected three numbers as x,y,z, got {text!r}") from None
    return x, y, z


_POSITION_HELP = "The centre in the scene frame, in metres."
_size_option = click.option("--size", metavar="X,Y,Z", callback=_parse_vector, help="The box's sides, in metres.")


@command.command()
@click.argument("label")
@click.option("--position", required=True, metavar="X,Y,Z", callback=_parse_vector, help=_POSITION_HELP)
@_size_option
@click.option("--yaw", type=float, default=0.0, help="The box's rotation about z, in degrees.")
@scene_option
def add(label: str, position: tuple[float, ...], size: tuple[float, ...] | None, yaw: float, scene: str | None) -> None:
    """Add an object that the detector missed, and print its id."""
    click.echo(_open_corrections(scene).add_object(label, position, size, yaw))


@command.command()
@click.argument("object_id")
@click.option("--position", metavar="X,Y,Z", callback=_parse_vector, help=_POSITION_HELP)
@_size_option
@click.option("--yaw", type=float, help="The box's rotation about z, in degrees.")
@scene_option
def box(
    object_id: str,
    position: tuple[float, ...] | None,
    size: tuple[float, ...] | None,
    yaw: float | None,
    scene: str | None,
) -> None:
    """Set an object's bounding box, until the object moves. An omitted value stays as it is."""
    _open_corrections(scene).set_box(object_id, position, size, yaw)


@command.command()
@click.argument("object_id")
@click.argument("label")
@scene_option
def rename(object_id: str, label: str, scene: str | None) -> None:
    """Change an object's label."""
    _open_corrections(scene).rename(object_id, label)


@command.command()
@click.argument("object_ids", nargs=-1, required=True)
@scene_option
def merge(object_ids: tuple[str, ...], scene: str | None) -> None:
    """Merge objects that are the same physical object."""
    _open_corrections(scene).merge(*object_ids)


@command.command()
@click.argument("sighting")
@scene_option
def split(sighting: str, scene: str | None) -> None:
    """Split a sighting listed by `history` into a new object. An object id selects its last sighting."""
    _open_corrections(scene).split(sighting)


@command.command()
@click.argument("object_id")
@click.option("--undo", is_flag=True, help="Restore the object.")
@scene_option
def forget(object_id: str, undo: bool, scene: str | None) -> None:
    """Remove an object from the graph, and suppress its later detections."""
    corrections = _open_corrections(scene)
    (corrections.restore if undo else corrections.forget)(object_id)


@command.command()
@scene_option
@json_option
def forgotten(scene: str | None, as_json: bool) -> None:
    """List the forgotten objects. `forget ID --undo` restores one."""
    objects = _open_corrections(scene).list_forgotten()
    print_json(objects) if as_json else print_table(list(map(asdict, objects)))


@command.command()
@click.argument("object_id")
@click.argument("text")
@scene_option
def note(object_id: str, text: str, scene: str | None) -> None:
    """Add a note to an object. `find` searches notes."""
    _open_corrections(scene).note(object_id, text)


@command.command()
@click.argument("object_id")
@click.argument("text")
@click.argument("new_text")
@scene_option
def edit_note(object_id: str, text: str, new_text: str, scene: str | None) -> None:
    """Replace an object's note TEXT with NEW_TEXT."""
    _open_corrections(scene).edit_note(object_id, text, new_text)


@command.command()
@click.argument("object_id")
@click.argument("text")
@scene_option
def delete_note(object_id: str, text: str, scene: str | None) -> None:
    """Delete an object's note. `history` lists its notes."""
    _open_corrections(scene).delete_note(object_id, text)


@command.command("undo")
@click.argument("key")
@scene_option
def undo_key(key: str, scene: str | None) -> None:
    """Revert the corrections that were made with `--key KEY`."""
    _open_corrections(scene).undo(key)


@command.command()
@click.argument("room")
@click.argument("name")
@scene_option
def name_room(room: str, name: str, scene: str | None) -> None:
    """Name a room, identified by its id or by a category that is unique in the scene."""
    _open_corrections(scene).name_room(room, name)


@command.command()
@click.argument("session")
@click.option("--undo", is_flag=True, help="Include the session again.")
@scene_option
def retract(session: str, undo: bool, scene: str | None) -> None:
    """Exclude a session from the scene graph. Its events remain in the log."""
    _open_corrections(scene).retract(session, undo=undo)
