import numpy as np

from scenemem.agents.body import EXPLORER_CAMERA, Observation, compute_bearing
from scenemem.agents.demo_images import RenderingRecorder
from scenemem.agents.sim.block_models import TEAL
from scenemem.agents.sim.generate import generate_house
from scenemem.memory.events import Detection
from scenemem.memory.geometry.boxes import BoxExtent
from scenemem.memory.geometry.depth_comparison import is_inside_box
from scenemem.memory.keyframes import read_keyframes


def test_novel_views_get_keyframes_that_show_the_furniture_in_colour(memory, scene):
    house = generate_house(2, 5)
    sofa = next(obj for obj in house.objects if obj.label == "sofa")
    position = (*house.find_room(sofa.position).outline.centroid.coords[0], 0.0)
    detection = Detection("sofa", 0.9, sofa.position, sofa.size, sofa.yaw_deg)
    with RenderingRecorder(memory.store, scene, "visit", house, lambda: 1e9, lambda _: True) as recorder:
        for turn_deg in (0, 30, 180):
            view = Observation.level(EXPLORER_CAMERA, position, compute_bearing(position, sofa.position) + turn_deg)
            recorder.record_frame(view, [] if turn_deg else [detection])
    first, last = read_keyframes(memory.store.log, scene)
    assert (first.seq, last.seq, bool(detection.crop)) == (0, 2, True)
    depth = first.load_depth()
    box = BoxExtent(sofa.size, np.radians(sofa.yaw_deg))
    colours = first.load_colour()[::2, ::2][depth.depth > 0][
        is_inside_box(depth.back_project(), sofa.position, box, 0.02)
    ]
    assert np.abs(np.median(colours, axis=0) - TEAL).max() < 50
