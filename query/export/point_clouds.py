"""Writes submaps as PLY or GLB. Both headers state the sizes, so the data is spooled to a temporary file first."""

import json
import shutil
import struct
from collections.abc import Iterable
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from scenemem.query.export.dense_map import Submap

MAX_FLOAT_COORDINATE_M = 1e4  # float32 resolves a millimetre up to here

# From the glTF 2.0 specification.
_GLTF_FLOAT = 5126
_GLTF_UNSIGNED_BYTE = 5121
_GLTF_ARRAY_BUFFER = 34962
_GLTF_POINTS = 0
_Y_UP_FROM_Z_UP = [-(0.5**0.5), 0.0, 0.0, 0.5**0.5]  # a quaternion


def write_ply(submaps: Iterable[Submap], file: IO[bytes]) -> None:
    """Write binary PLY vertices in the scene frame. Coordinates are doubles only far from its origin, as in UTM."""
    submaps, vertex_count = iter(submaps), 0
    first = next(submaps)
    type_name, code = ("double", "<f8") if np.abs(first.origin).max() > MAX_FLOAT_COORDINATE_M else ("float", "<f4")
    with TemporaryFile() as spool:
        for submap in chain([first], submaps):
            vertices = np.empty(len(submap.points), [("position", code, 3), ("colour", "u1", 3)])
            vertices["position"], vertices["colour"] = submap.points + submap.origin, submap.colours
            spool.write(vertices.tobytes())
            vertex_count += len(vertices)
        header = [
            *("ply", "format binary_little_endian 1.0", f"element vertex {vertex_count}"),
            *(f"property {type_name} {axis}" for axis in "xyz"),
            *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
            "end_header\n",
        ]
        file.write("\n".join(header).encode())
        spool.seek(0)
        shutil.copyfileobj(spool, file)


def write_glb(submaps: Iterable[Submap], file: IO[bytes]) -> None:
    """Write a binary glTF with a node of points for each submap, under a root that turns z up into glTF's y up."""
    tables: dict[str, list[dict[str, Any]]] = {"nodes": [], "meshes": [], "accessors": [], "bufferViews": []}
    with TemporaryFile() as spool:

        def add_accessor(data: bytes, **fields: Any) -> int:
            view = {"buffer": 0, "byteOffset": spool.tell(), "byteLength": len(data), "target": _GLTF_ARRAY_BUFFER}
            spool.write(data)
            tables["bufferViews"].append(view)
            tables["accessors"].append({"bufferView": len(tables["accessors"]), **fields})
            return len(tables["accessors"]) - 1

        for index, (origin, points, colours) in enumerate(submaps):
            bounds = {"min": points.min(axis=0).tolist(), "max": points.max(axis=0).tolist()}
            rgba = np.column_stack([_SRGB_TO_LINEAR[colours], np.full(len(points), 255, np.uint8)])
            attributes = {
                "POSITION": add_accessor(
                    points.astype("<f4").tobytes(), componentType=_GLTF_FLOAT, type="VEC3", count=len(points), **bounds
                ),
                "COLOR_0": add_accessor(
                    rgba.tobytes(), componentType=_GLTF_UNSIGNED_BYTE, type="VEC4", count=len(points), normalized=True
                ),
            }
            tables["meshes"].append({"primitives": [{"mode": _GLTF_POINTS, "attributes": attributes}]})
            tables["nodes"].append({"name": f"submap {index}", "mesh": index, "translation": origin.tolist()})
        root_index, data_bytes = len(tables["nodes"]), spool.tell()
        tables["nodes"].append({"name": "scene", "rotation": _Y_UP_FROM_Z_UP, "children": list(range(root_index))})
        document = {
            "asset": {"version": "2.0", "generator": "scenemem"},
            "scene": 0,
            "scenes": [{"nodes": [root_index]}],
            "buffers": [{"byteLength": data_bytes}],
        }
        header = json.dumps(document | tables).encode()
        header += b" " * (-len(header) % 4)
        file.write(struct.pack("<4sII", b"glTF", 2, 28 + len(header) + data_bytes))
        file.write(struct.pack("<I4s", len(header), b"JSON") + header + struct.pack("<I4s", data_bytes, b"BIN"))
        spool.seek(0)
        shutil.copyfileobj(spool, file)


def _build_linear_table() -> Any:
    """Return the linear value of each sRGB byte, since glTF's vertex colours are linear."""
    srgb = np.arange(256) / 255
    return (255 * np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)).round().astype(np.uint8)


_SRGB_TO_LINEAR = _build_linear_table()
