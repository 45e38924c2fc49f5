"""Models of a generated house's objects, each made of a few coloured blocks, so that they need no asset files."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import trimesh

from scenemem.agents.sim.house import House, SimObject
from scenemem.agents.sim.procedural_textures import Colour, build_structure_surfaces
from scenemem.agents.sim.triangle_meshes import Texture, TexturedSurface
from scenemem.memory.geometry.arrays import make_yaw_rotation

Span = tuple[float, float]  # in fractions of the object's size
Block = tuple[Colour, Span, Span, Span]  # from left to right, from back to front, and from bottom to top

OAK, WALNUT, WHITE, STEEL, BLACK = (205, 160, 108), (120, 82, 56), (245, 245, 240), (176, 182, 190), (38, 40, 46)
TEAL, RED, YELLOW, GREEN, BLUE = (58, 132, 140), (205, 62, 54), (240, 190, 70), (74, 146, 78), (72, 102, 176)
FULL = (0.0, 1.0)
TEXTURE_SEED = 3  # a generated house has none, and must look the same in every session


def _centre(width: float) -> Span:
    return 0.5 - width / 2, 0.5 + width / 2


def _make_column(*layers: tuple[Colour, float, float]) -> list[Block]:
    """Return centred blocks, one on another. A layer is its colour, its width and the height of its top."""
    bottoms = (0.0, *(top for *_, top in layers))
    return [
        (colour, _centre(width), _centre(width), (bottom, top))
        for (colour, width, top), bottom in zip(layers, bottoms, strict=False)
    ]


def _make_table(colour: Colour, height: float = 1.0) -> list[Block]:
    legs = product([(0.03, 0.1), (0.9, 0.97)], repeat=2)
    return [(colour, FULL, FULL, (height - 0.07, height)), *((colour, x, y, (0, height - 0.07)) for x, y in legs)]


def _make_cabinet(body: Colour, front: Colour, column_count: int, row_count: int) -> list[Block]:
    """Return a body with a grid of doors or drawers, each with a handle."""
    blocks: list[Block] = [(body, FULL, (0, 0.95), FULL)]
    for column, row in product(range(column_count), range(row_count)):
        left, right = (column + 0.04) / column_count, (column + 0.96) / column_count
        bottom, top = 0.06 + 0.88 * (row + 0.03) / row_count, 0.06 + 0.88 * (row + 0.97) / row_count
        handle = ((2 * left + right) / 3, (left + 2 * right) / 3), (0.97, 1.0), (top - 0.08, top - 0.05)
        blocks += [(front, (left, right), (0.95, 0.97), (bottom, top)), (BLACK, *handle)]
    return blocks


# An object's top is the surface that supports others, so a backrest or a headboard extends above it.
BLOCKS_BY_LABEL: dict[str, list[Block]] = {
    "alarm clock": [(RED, FULL, (0.2, 0.7), (0, 0.8)), (WHITE, _centre(0.7), (0.7, 0.73), (0.15, 0.65))],
    "backpack": [
        (RED, FULL, (0, 0.7), (0, 0.85)),
        (RED, _centre(0.75), (0.05, 0.62), (0.85, 0.94)),
        (BLACK, _centre(0.3), (0.25, 0.35), (0.94, 1)),
        (YELLOW, _centre(0.7), (0.7, 1), (0.08, 0.5)),
    ],
    "bed": [
        (WALNUT, FULL, FULL, (0, 0.5)),
        (WALNUT, FULL, (0, 0.04), (0.5, 1.8)),
        (WHITE, _centre(0.95), (0.04, 0.98), (0.5, 0.96)),
        (BLUE, _centre(0.98), (0.33, 0.99), (0.55, 1)),
    ],
    "book": [(GREEN, FULL, FULL, (0, 0.3)), (WHITE, _centre(0.9), FULL, (0.3, 0.55)), (RED, FULL, FULL, (0.55, 0.7))],
    "bowl": _make_column((BLUE, 0.5, 0.15), (BLUE, 0.8, 0.35), (BLUE, 1, 0.55), (YELLOW, 0.6, 0.75)),
    "chair": [*_make_table(WALNUT, 0.5), (WALNUT, FULL, (0, 0.08), (0.5, 1))],
    "countertop": [*_make_cabinet(WHITE, TEAL, 4, 1), (OAK, _centre(1.01), (-0.01, 1), (0.95, 1.005))],
    "desk": _make_table(OAK),
    "desk lamp": _make_column((BLACK, 0.7, 0.08), (BLACK, 0.12, 0.6), (YELLOW, 0.9, 1)),
    "dining table": _make_table(OAK),
    "dresser": _make_cabinet(WALNUT, OAK, 2, 3),
    "floor lamp": _make_column((BLACK, 0.8, 0.02), (BLACK, 0.1, 0.8), (YELLOW, 1, 1)),
    "fridge": _make_cabinet(STEEL, WHITE, 1, 2),
    "garbage can": _make_column((STEEL, 0.9, 0.9), (BLACK, 1, 1)),
    "kettle": [
        *_make_column((BLACK, 0.7, 0.1), (RED, 0.65, 0.85), (BLACK, 0.2, 1)),
        (BLACK, (0, 0.12), _centre(0.15), (0.25, 0.85)),
        (RED, (0.8, 1), _centre(0.15), (0.6, 0.8)),
    ],
    "laptop": [
        (STEEL, (-0.3, 1.3), FULL, (0, 0.08)),
        (STEEL, (-0.3, 1.3), (0, 0.06), (0.08, 1)),
        (BLUE, (-0.2, 1.2), (0.06, 0.08), (0.15, 0.93)),
    ],
    "mug": [(YELLOW, _centre(0.5), _centre(0.5), (0, 0.6)), (YELLOW, (0.75, 0.95), _centre(0.1), (0.15, 0.5))],
    "pillow": _make_column((WHITE, 1, 0.7), (WHITE, 0.85, 1)),
    "plant": _make_column(((190, 110, 72), 0.6, 0.35), (WALNUT, 0.1, 0.45), (GREEN, 1, 0.78), ((104, 176, 92), 0.6, 1)),
    "remote control": [(BLACK, _centre(0.3), FULL, (0, 0.15))],
    "side table": _make_table(WALNUT),
    "sink": [
        *_make_cabinet(WHITE, OAK, 2, 1),
        (STEEL, _centre(0.6), _centre(0.55), (1, 1.005)),
        (STEEL, _centre(0.05), (0.05, 0.15), (1, 1.2)),
    ],
    "soap bottle": _make_column((GREEN, 0.4, 0.75), (WHITE, 0.15, 1)),
    "sofa": [
        ((44, 104, 112), FULL, FULL, (0, 0.7)),
        (TEAL, FULL, (0, 0.2), (0.7, 1.7)),
        *((TEAL, x, (0.2, 1), (0.7, 1.25)) for x in ((0, 0.08), (0.92, 1))),
        *(((84, 160, 166), x, (0.2, 0.98), (0.7, 1)) for x in ((0.085, 0.495), (0.505, 0.915))),
    ],
    "suitcase": [
        (YELLOW, FULL, FULL, (0.05, 0.85)),
        *((BLACK, x, (-0.02, 1.02), (0, 0.86)) for x in ((0.18, 0.26), (0.74, 0.82))),
        *((STEEL, x, _centre(0.1), (0.85, 0.96)) for x in ((0.32, 0.36), (0.64, 0.68))),
        (BLACK, _centre(0.4), _centre(0.14), (0.96, 1)),
    ],
    "television": [
        (BLACK, _centre(0.3), FULL, (0, 0.1)),
        (BLACK, FULL, _centre(0.5), (0.1, 1)),
        ((60, 84, 124), _centre(0.95), (0.75, 0.8), (0.14, 0.96)),
    ],
    "toaster": [(STEEL, FULL, _centre(0.7), (0, 0.85)), (BLACK, _centre(0.75), _centre(0.25), (0.85, 0.87))],
    "toilet": [
        (WHITE, _centre(0.6), (0.1, 0.85), (0, 0.35)),
        (WHITE, _centre(0.9), (0.25, 1), (0.35, 0.55)),
        (WHITE, FULL, (0, 0.25), (0.35, 1)),
    ],
    "tv stand": _make_cabinet(OAK, WHITE, 3, 1),
    "washing machine": [
        (WHITE, FULL, (0, 0.96), FULL),
        (STEEL, _centre(0.9), (0.96, 0.97), (0.82, 0.95)),
        (STEEL, _centre(0.7), (0.96, 0.98), (0.2, 0.7)),
        (BLACK, _centre(0.55), (0.98, 1), (0.25, 0.65)),
    ],
}


def build_block_surfaces(house: House) -> list[TexturedSurface]:
    """Return the surfaces of a generated house. An object with a label that has no model is a single block."""
    structure = build_structure_surfaces(replace(house, texture_seed=TEXTURE_SEED))
    return [*structure, *(surface for obj in house.objects for surface in _build_blocks(obj))]


def _build_blocks(obj: SimObject) -> Iterator[TexturedSurface]:
    cube, world_from_unit = trimesh.creation.box(), make_yaw_rotation(np.radians(obj.yaw_deg)) * obj.size
    normals = cube.face_normals[:, None].repeat(3, axis=1)
    for colour, *spans in BLOCKS_BY_LABEL.get(obj.label, [(OAK, FULL, FULL, FULL)]):
        surface = TexturedSurface(cube.triangles, normals, cube.triangles[..., :2], Texture.from_colour(colour))
        centre = world_from_unit @ (np.mean(spans, axis=1) - 0.5) + obj.position
        yield surface.apply_transform(world_from_unit * np.ptp(spans, axis=1), centre)
