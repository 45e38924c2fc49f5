"""Embodied agents (SR-Nav and the explorer), their robot and model interfaces, simulators and evaluation.

The public names are imported on first access, so importing this package is cheap and requires no optional dependency.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scenemem.agents.body import STEP_M, TURN_DEG, Action, Body, Camera, Observation, WaypointBody
    from scenemem.agents.evaluation.worlds import read_sites
    from scenemem.agents.explorer.agent import explore
    from scenemem.agents.explorer.walker import Leg, MapWalker, Walker
    from scenemem.agents.habitat.export import write_glb
    from scenemem.agents.habitat.simulator import Stage
    from scenemem.agents.models import Detector, Eyes, Llm, Matcher, Models, Vlm
    from scenemem.agents.nav.occupancy import Frontier
    from scenemem.agents.priors.scene import dsrg, load_priors
    from scenemem.agents.real.models import real_models
    from scenemem.agents.recorder import Recorder
    from scenemem.agents.rgb.floor_segmenter import FloorSegmenter
    from scenemem.agents.rgb.models import load_rgb_models
    from scenemem.agents.rgb.walker import RgbWalker
    from scenemem.agents.sim.generate import generate_house
    from scenemem.agents.sim.ground_truth import Truth
    from scenemem.agents.sim.house import House
    from scenemem.agents.sim.noise import Noise
    from scenemem.agents.sim.robot import SimBody
    from scenemem.agents.sim.stacking import stack_houses
    from scenemem.agents.sim.stand_ins import stand_ins
    from scenemem.agents.sim.viewpoint_graphs import ViewpointWalker
    from scenemem.agents.srnav.agent import Navigator, navigate

_NAMES_BY_MODULE = {
    "body": ("STEP_M", "TURN_DEG", "Action", "Body", "Camera", "Observation", "WaypointBody"),
    "evaluation.worlds": ("read_sites",),
    "explorer.agent": ("explore",),
    "explorer.walker": ("Leg", "MapWalker", "Walker"),
    "habitat.export": ("write_glb",),
    "habitat.simulator": ("Stage",),
    "models": ("Detector", "Eyes", "Llm", "Matcher", "Models", "Vlm"),
    "nav.occupancy": ("Frontier",),
    "priors.scene": ("dsrg", "load_priors"),
    "real.models": ("real_models",),
    "recorder": ("Recorder",),
    "rgb.floor_segmenter": ("FloorSegmenter",),
    "rgb.models": ("load_rgb_models",),
    "rgb.walker": ("RgbWalker",),
    "sim.generate": ("generate_house",),
    "sim.ground_truth": ("Truth",),
    "sim.house": ("House",),
    "sim.noise": ("Noise",),
    "sim.robot": ("SimBody",),
    "sim.stacking": ("stack_houses",),
    "sim.stand_ins": ("stand_ins",),
    "sim.viewpoint_graphs": ("ViewpointWalker",),
    "srnav.agent": ("Navigator", "navigate"),
}

__all__ = [
    "STEP_M", "TURN_DEG", "Action", "Body", "Camera", "Detector", "Eyes", "FloorSegmenter", "Frontier", "House", "Leg",
    "Llm", "MapWalker", "Matcher", "Models", "Navigator", "Noise", "Observation", "Recorder", "RgbWalker", "SimBody",
    "Stage", "Truth", "ViewpointWalker", "Vlm", "Walker", "WaypointBody", "dsrg", "explore", "generate_house",
    "load_priors", "load_rgb_models", "navigate", "read_sites", "real_models", "stack_houses", "stand_ins", "write_glb",
]  # fmt: skip


def __getattr__(name: str) -> object:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
