"""Fit SEGMENT_WEIGHTS and CLUSTER_WEIGHTS to recordings with items at known positions, and print them.

python -m benchmarks.fit_small_objects PLACEMENTS.json DIRECTORY [SCENARIO/VISIT ...]

Each DIRECTORY/SCENARIO/VISIT is a recording in the plain layout. PLACEMENTS.json has, for each scenario, its `room` and
its `items`. An item has a `size` and, under each visit's name, the position of its base in that recording, or null.
Recall is reported with each room left out of the fit in turn.
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.fit_rooms import fit_logistic_regression
from scenemem.ingest.geometry.camera import convert_depth_to_metres
from scenemem.ingest.options import SourceOptions
from scenemem.ingest.perception.frames.keyframe_selection import KeyframeSelector
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame, rotate_upright
from scenemem.ingest.perception.segments.clustering import ClusterFeatures, SegmentClusteringConfig, cluster_segments
from scenemem.ingest.perception.segments.frame_segmentation import FrameSegmentationConfig, segment_frame
from scenemem.ingest.perception.segments.segment import SegmentConfig, SegmentFeatures
from scenemem.ingest.sources.directory import open_directory
from scenemem.memory.geometry.posed_depth import PosedDepth

DIAGONAL_RATIO_RANGE = (0.4, 1.4)  # of a positive example, relative to the item's


def segment_recording(directory):
    """Yield what `cluster_segments` needs of each keyframe, with the segments that the present weights reject too."""
    config, selector = FrameSegmentationConfig(segment=SegmentConfig(min_log_odds=-7)), KeyframeSelector()
    for source in open_directory(directory, SourceOptions()).read_frames():
        if selector.select_frame(source.time, pose := source.world_from_camera):
            images = source.load_images()
            depth = convert_depth_to_metres(images.depth, 1000)
            frame = rotate_upright(RgbdFrame(0, 0, pose, images.colour, depth, images.intrinsics))
            view = PosedDepth.from_pose(frame.depth, frame.intrinsics, frame.world_from_camera)
            yield SimpleNamespace(segments=segment_frame(frame, config), camera_position=view.position, depth_view=view)


def match_item(centre, size, items):
    """Return the index of the item that a box matches, or -1. `items` are pairs of a centre and a diagonal."""
    for index, (item_centre, diagonal_m) in enumerate(items):
        is_near = np.linalg.norm(centre - item_centre) < 0.04 + diagonal_m / 4
        if is_near and DIAGONAL_RATIO_RANGE[0] < np.linalg.norm(size) / diagonal_m < DIAGONAL_RATIO_RANGE[1]:
            return index
    return -1


def fit_weights(feature_type, examples):
    """`examples` are pairs of features and the index of the matching item."""
    features, item_indices = zip(*examples, strict=True)
    batch = np.array(features, float), np.array(item_indices) >= 0, np.ones(len(features))
    return feature_type(**fit_logistic_regression(feature_type._fields, [batch]))


def collect_segment_examples(visit):
    for keyframe in visit.keyframes:
        for segment, _ in keyframe.segments:
            lower, upper = np.quantile(segment.points + keyframe.camera_position, [0, 1], axis=0)
            yield segment.features, match_item((lower + upper) / 2, upper - lower, visit.items)


def collect_cluster_examples(visit, weights):
    """Score the visit's segments with `weights`, and return an example for each cluster."""
    keyframes = []
    for keyframe in visit.keyframes:
        scored = [(part._replace(log_odds=np.dot(part.features, weights)), crop) for part, crop in keyframe.segments]
        segments = [(segment, crop) for segment, crop in scored if segment.log_odds > SegmentConfig().min_log_odds]
        keyframes.append(SimpleNamespace(**vars(keyframe) | {"segments": segments}))
    return [
        (cluster.features, match_item(cluster.box.centres[0], cluster.box.sizes[0], visit.items))
        for cluster in cluster_segments(keyframes, SegmentClusteringConfig(min_log_odds=-np.inf))
    ]


def fit_both(visits):
    weights = fit_weights(SegmentFeatures, [example for visit in visits for example in collect_segment_examples(visit)])
    examples = [example for visit in visits for example in collect_cluster_examples(visit, weights)]
    return weights, fit_weights(ClusterFeatures, examples)


def load_visit(scenarios, directory, name):
    scenario, visit = name.split("/")
    items = [
        (np.add(item[visit][:3], (0, 0, item["size"][2] / 2)), np.linalg.norm(item["size"]))
        for item in scenarios[scenario]["items"]
        if item[visit]
    ]
    return SimpleNamespace(
        room=scenarios[scenario]["room"], items=items, keyframes=list(segment_recording(directory / name))
    )


def main():
    placements_path, directory, *names = sys.argv[1:]
    scenarios = json.loads(Path(placements_path).read_text())
    visits = [load_visit(scenarios, Path(directory), name) for name in names]
    print(*fit_both(visits), sep="\n")
    for room in sorted({visit.room for visit in visits}):
        segment_weights, cluster_weights = fit_both([visit for visit in visits if visit.room != room])
        for visit in (visit for visit in visits if visit.room == room):
            accepted = [
                item_index
                for features, item_index in collect_cluster_examples(visit, segment_weights)
                if np.dot(features, cluster_weights) > SegmentClusteringConfig().min_log_odds
            ]
            print(f"{room}: {len(set(accepted) - {-1})} of {len(visit.items)} items, in {len(accepted)} clusters")


if __name__ == "__main__":
    main()
