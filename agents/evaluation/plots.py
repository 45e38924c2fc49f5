"""Top-down plots of episodes. The file's suffix selects the format: .png, .svg or .pdf."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry
from shapely.plotting import patch_from_polygon

from scenemem.agents.sim.house import House
from scenemem.errors import MissingExtraError, SceneMemError
from scenemem.memory.geometry.points import Point

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOT_FORMATS = (".png", ".svg", ".pdf")
MAX_RUG_HEIGHT_M = 0.05  # objects up to this height are drawn underneath the others
MIN_LABELLED_AREA_M2 = 0.3
STOREY_GAP_M = 1.0
ROOM_COLOURS = {"bathroom": "#e3f1f7", "bedroom": "#efe8f7", "kitchen": "#fdf3dc", "living room": "#e8f4e3"}


def validate_plot_path(path: Path) -> None:
    """Raise if a plot cannot be written to `path`. Call this before the episode, so that a typo does not waste it."""
    if not find_spec("matplotlib"):
        raise MissingExtraError("Drawing", "plots")
    if path.suffix.lower() not in PLOT_FORMATS:
        raise SceneMemError(f"plot path {path} must end in one of {', '.join(PLOT_FORMATS)}")
    if not path.parent.is_dir():
        raise SceneMemError(f"plot path {path}: directory {path.parent} does not exist")


@contextmanager
def open_plot(path: Path, title: str, size_inches: tuple[float, float] = (10, 9)) -> Iterator["Axes"]:
    """Yield axes to draw on. On exit, add a legend of the labelled artists and write the file."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=size_inches, layout="constrained")
    axes = figure.add_subplot()
    axes.set_title(title, parse_math=False)
    yield axes
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=110, bbox_inches="tight")


def project_to_plot(house: House, points: Sequence[Point]) -> list[Point]:
    """Return where `draw_house` shows each point, since it draws the storeys side by side."""
    offsets_m = _compute_storey_offsets(house)
    return [(x + offsets_m[house.get_storey((x, y, z))], y, z) for x, y, z in points]


def _compute_storey_offsets(house: House) -> dict[House, float]:
    min_x, _, max_x, _ = shapely.total_bounds([room.outline for room in house.rooms])
    return {storey: index * (max_x - min_x + STOREY_GAP_M) for index, storey in enumerate(house.storeys)}


def draw_house(axes: "Axes", house: House) -> None:
    """Draw each storey's plan, with the lowest on the left."""
    for storey, offset_m in _compute_storey_offsets(house).items():
        _draw_storey(axes, storey, offset_m)
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    axes.autoscale_view()


def _draw_storey(axes: "Axes", storey: House, offset_m: float) -> None:
    def draw_region(region: BaseGeometry, **style: Any) -> None:
        for polygon in shapely.get_parts(translate(region, offset_m)):
            axes.add_patch(patch_from_polygon(polygon, **style))

    for room in storey.rooms:
        draw_region(room.outline, facecolor=ROOM_COLOURS.get(room.category, "#f2f2f2"), lw=0)
        x, y = room.outline.point_on_surface().coords[0]
        axes.text(x + offset_m, y + 0.4, room.category, ha="center", color="#888888", parse_math=False)
    for step in (step for stairs in storey.staircases for step in stairs.steps):
        draw_region(step.footprint, fill=False, edgecolor="#aaa59c", lw=0.5)
    for obj in sorted(storey.objects, key=lambda obj: obj.top_z - obj.floor_z > MAX_RUG_HEIGHT_M):
        draw_region(obj.plan_outline, facecolor="#d5d0c8", edgecolor="#aaa59c", lw=0.5)
        if obj.footprint.area > MIN_LABELLED_AREA_M2:
            x, y, _ = obj.position
            axes.text(x + offset_m, y, obj.label, ha="center", va="center", size=6, parse_math=False)
    draw_region(storey.walls, facecolor="#333333", lw=0)


def draw_trajectory(axes: "Axes", trajectory: Sequence[Point]) -> None:
    x, y, _ = np.array(trajectory).T
    axes.plot(x, y, color="#1f6fd0", lw=1.5, label="path")
    axes.plot(x[0], y[0], "^", color="#1f6fd0", ms=10, label="start")


def draw_point_numbers(axes: "Axes", points: Sequence[Point], start: int = 1) -> None:
    """Annotate the points with consecutive numbers from `start`, to match a printed table of decisions."""
    for index, (x, y, _) in enumerate(points, start):
        axes.annotate(str(index), (x, y), (4, 4), textcoords="offset points", size=8, color="#b3261e", weight="bold")
