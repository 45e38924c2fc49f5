"""`scenemem export`: write the log, the scene graph or a map in an interchange format."""

import gzip
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

import click

from scenemem.cli_utils import at_option, format_value, open_memory

if TYPE_CHECKING:
    from scenemem.scene_memory import SceneMemory

FORMATS = ("events", "table", "graphml", "networkx", "sg-memo", "spark-dsg")
FORMAT_BY_SUFFIX = {".csv": "table", ".graphml": "graphml", ".jsonl": "events", ".ndjson": "events"}
GENERIC_SUFFIXES = ("", ".json")  # these name no format, and default to events
GZIP_LEVEL = 3  # the default level is much slower for a slightly smaller file


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option(
    "--format", "output_format", type=click.Choice(FORMATS), help="Default: by the extension of FILE, or else events."
)
@click.option("--scene", help="The scene. Without it, the events of every scene, or else the store's only scene.")
@at_option
@click.option("--level", type=int, help="For a Nav2 map: the floor, if the scene has several. 1 is the lowest.")
@click.option("--question", help="For sg-memo: keep the nodes relevant to this question.")
@click.option("--max-tokens", type=int, help="For sg-memo: the token budget.")
def command(
    file: Path | None,
    output_format: str | None,
    scene: str | None,
    at: str | None,
    level: int | None,
    question: str | None,
    max_tokens: int | None,
) -> None:
    """Write the log, or a scene in another tool's format, to FILE or standard output.

    A FILE that ends in .gz is compressed. A map's extension selects its format: .pgm or .yaml for Nav2, .ply or .glb
    for a coloured point cloud, .rrd for Rerun.

    \b
      scenemem export all.jsonl.gz
      scenemem export rooms.csv --scene home --at 2027-01-04T12:00Z
      scenemem export map.pgm --scene home --level 2
      scenemem export home.json --format spark-dsg
      scenemem export --format sg-memo --question "where can I wash up?" --max-tokens 800
    """
    output_format = _select_format(file, output_format)
    if output_format != "nav2" and level is not None:
        raise click.UsageError(f"--level requires a FILE that ends in .pgm or .yaml, got format {output_format!r}.")
    if output_format != "sg-memo" and (question is not None or max_tokens is not None):
        raise click.UsageError(f"--question and --max-tokens require --format sg-memo, got {output_format!r}.")
    memory = open_memory()
    if file and file.resolve().parent == memory.path.resolve():
        raise click.UsageError(f"FILE must be outside the store's directory, whose files it could overwrite: {file}")
    if file and output_format not in FORMATS:
        click.echo(f"Wrote {format_value(memory.export_map(file, scene=scene, at=at, level=level))}.", err=True)
        return
    with _open_output(file) as output:
        if output_format == "events":
            _write_events(memory, scene, at, output)
        elif output_format == "sg-memo":
            from scenemem.query.sg_memo import to_compact_json

            memo = memory.sg_memo(scene=scene, question=question, max_tokens=max_tokens, at=at)
            output.write(to_compact_json(memo).encode() + b"\n")
        else:
            _write_scene(memory, output_format, scene, at, output)


def _select_format(file: Path | None, requested_format: str | None) -> str:
    """Return one of FORMATS or a map format. No file is written under the extension of another format."""
    name = file.name.lower() if file else ""
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in GENERIC_SUFFIXES:
        return requested_format or "events"
    if (suffix_format := FORMAT_BY_SUFFIX.get(suffix)) is None:
        from scenemem.query.export.maps import MAP_FORMAT_BY_SUFFIX

        suffix_format = MAP_FORMAT_BY_SUFFIX.get(suffix)
        if not (suffix_format or requested_format):
            known = ", ".join([".json", *FORMAT_BY_SUFFIX, *MAP_FORMAT_BY_SUFFIX])
            raise click.UsageError(f"FILE has the unknown extension {suffix!r}. Use one of {known}, or give --format.")
    if requested_format and suffix_format not in (None, requested_format):
        raise click.UsageError(f"FILE's extension {suffix!r} is for {suffix_format}, got --format {requested_format}.")
    return requested_format or str(suffix_format)


@contextmanager
def _open_output(file: Path | None) -> Iterator[IO[bytes]]:
    """Open `file` for an atomic write, so that a failed export leaves an existing file intact."""
    if file is None or str(file) == "-" or (file.exists() and not file.is_file()):  # a pipe or a device
        with click.open_file(file or "-", "wb") as stream:
            yield stream
        return
    temporary_path = file.resolve().with_name(f"{file.name}.part")
    try:
        with (
            gzip.open(temporary_path, "wb", GZIP_LEVEL)
            if file.suffix.lower() == ".gz"
            else temporary_path.open("wb") as temporary_file
        ):
            yield cast(IO[bytes], temporary_file)
        temporary_path.replace(file.resolve())
    finally:
        temporary_path.unlink(missing_ok=True)


def _write_events(memory: "SceneMemory", scene: str | None, at: str | None, output: IO[bytes]) -> None:
    store = memory.store
    if at is None:
        output.writelines(store.log.export_jsonl(None if scene is None else store.resolve_scene(scene)))
        return
    from scenemem.query.time_parser import resolve_time

    for scene_name in store.list_scenes() if scene is None else [store.resolve_scene(scene)]:
        output.writelines(
            store.log.export_jsonl(scene_name, until=cast(int, resolve_time(store, scene_name, at)) / 1000)
        )


def _write_scene(
    memory: "SceneMemory", output_format: str, scene: str | None, at: str | None, output: IO[bytes]
) -> None:
    from scenemem.query import export
    from scenemem.query.cookbook import write_csv

    snapshot = export.Snapshot(memory.store, scene, at)
    if output_format == "table":
        buffer = io.StringIO()
        write_csv(export.to_table(snapshot), export.COLUMNS, buffer)
        output.write(buffer.getvalue().encode())
    elif output_format == "graphml":
        export.write_graphml(snapshot, output)
    elif output_format == "networkx":
        export.write_node_link(snapshot, output)
    else:
        output.write(json.dumps(export.to_spark_dsg(snapshot)).encode() + b"\n")
