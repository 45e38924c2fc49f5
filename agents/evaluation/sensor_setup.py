"""Creates an agent's body and models in a simulated house: real models on rendered RGB-D, or oracle models."""

from collections.abc import Iterable
from functools import partial

from scenemem.agents.body import EXPLORER_CAMERA, OBJECTNAV_CAMERA, Camera
from scenemem.agents.models import Models
from scenemem.agents.sim.house import House
from scenemem.agents.sim.noise import Noise
from scenemem.agents.sim.robot import SimBody
from scenemem.agents.sim.sensor_noise import NoisySimBody
from scenemem.agents.sim.stand_ins import stand_ins
from scenemem.errors import SceneMemError
from scenemem.ingest.models.runtime import require_models_extra
from scenemem.memory.geometry.points import Point

# Rows and columns. Depth is rendered at half this resolution, the finest that perception uses.
COLOUR_SHAPES = {OBJECTNAV_CAMERA: (360, 480), EXPLORER_CAMERA: (512, 576)}
RGB_ONLY_COLOUR_SHAPE = (320, 360)  # the finest that the floor segmenter and the detector use


def validate_real_model_setup(sites: Iterable[object]) -> None:
    """Raise, before any slow work, unless every site is a furnished house and the `models` extra is installed."""
    if not all(isinstance(site, House) and site.is_furnished for site in sites):
        raise SceneMemError("--real needs textured houses: pass --furniture, a furnished house or a GLB file")
    require_models_extra()


def create_body(
    house: House,
    position: Point,
    yaw_deg: float,
    camera: Camera,
    *,
    rendered: bool,
    noise_seed: int | None = None,
    rgb_only: bool = False,
) -> SimBody:
    """Return a body with full-resolution RGB-D if `rendered`, or else with low-resolution depth only.

    Its depth and poses are exact unless there is a `noise_seed`. With `rgb_only`, the depth has low resolution,
    since it serves only to score coverage.
    """
    body_class = SimBody if noise_seed is None else partial(NoisySimBody, seed=noise_seed)
    if rgb_only:
        return body_class(house, position, yaw_deg, camera, colour_shape=RGB_ONLY_COLOUR_SHAPE)
    if not rendered:
        return body_class(house, position, yaw_deg, camera)
    rows, columns = COLOUR_SHAPES[camera]
    return body_class(house, position, yaw_deg, camera, (rows // 2, columns // 2), (rows, columns))


def create_models(house: House, seed: int, *, real: bool) -> Models:
    """Return real models without a VLM if `real`, or else oracle models with noise seeded by `seed`."""
    if not real:
        return stand_ins(house, Noise(seed))
    from scenemem.agents.real.models import real_models

    return real_models(_ignore_reply, cache=True)


def _ignore_reply(*_: str | None) -> None:
    """Log nothing: without a VLM there are no replies."""
