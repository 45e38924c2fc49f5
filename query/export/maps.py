"""Exports a scene's geometry to files that navigation and 3D tools open."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from scenemem.errors import SceneMemError
from scenemem.query.export.dense_map import Submap, fuse_submaps
from scenemem.query.export.nav2 import write_nav2_map
from scenemem.query.export.occupancy_map import build_occupancy_map
from scenemem.query.export.point_clouds import write_glb, write_ply
from scenemem.query.export.snapshot import Snapshot

MapFormat = Literal["nav2", "ply", "glb", "rerun"]
MAP_FORMAT_BY_SUFFIX: dict[str, MapFormat] = {
    ".pgm": "nav2",
    ".yaml": "nav2",
    ".ply": "ply",
    ".glb": "glb",
    ".rrd": "rerun",
}


def export_map(snapshot: Snapshot, path: Path, level: int | None = None) -> list[Path]:
    """Write the map in the format that the suffix of `path` names, and return the files that were written.

    They replace existing files only once all are complete.
    """
    if (map_format := MAP_FORMAT_BY_SUFFIX.get(path.suffix.lower())) is None:
        raise SceneMemError(f"path must end in one of {', '.join(MAP_FORMAT_BY_SUFFIX)}, got {path.name!r}")
    if level is not None and map_format != "nav2":
        raise SceneMemError(f"level applies only to a Nav2 map, got level={level} for {path.name!r}")
    if not path.parent.is_dir():
        raise SceneMemError(f"the directory of path does not exist: {path.parent}")
    with TemporaryDirectory(prefix=".export-", dir=path.parent) as directory:
        _write_files(snapshot, map_format, Path(directory, path.name), level)
        return [file.replace(path.with_name(file.name)) for file in sorted(Path(directory).iterdir())]


def _write_files(snapshot: Snapshot, map_format: MapFormat, path: Path, level: int | None) -> None:
    if map_format == "nav2":
        write_nav2_map(build_occupancy_map(snapshot, level), path.parent, path.stem)
    elif map_format == "rerun":
        from scenemem.query.export.rerun_recording import write_rerun

        write_rerun(snapshot, path)
    else:
        with path.open("wb") as file:
            (write_ply if map_format == "ply" else write_glb)(_fuse_nonempty_map(snapshot), file)


def _fuse_nonempty_map(snapshot: Snapshot) -> Iterator[Submap]:
    submaps = fuse_submaps(snapshot.keyframes)
    if (first := next(submaps, None)) is None:
        period = "" if snapshot.at is None else " up to that time"
        raise SceneMemError(f"scene {snapshot.scene!r} has no keyframes{period}: a point cloud needs RGB-D recordings")
    return chain([first], submaps)
