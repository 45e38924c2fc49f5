"""Fit the floor segmenter's head to rendered houses, and score its floor on held-out houses and on real frames.

python -m benchmarks.fit_floor_head CACHE_DIRECTORY [--score-only]

The weights are written to agents/rgb/floor_head.npz. CACHE_DIRECTORY keeps the backbone's features between runs.
"""

import argparse
import os
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from benchmarks.floor_examples import read_real_examples, render_examples
from benchmarks.ground_truth_boxes import RECORDINGS
from scenemem.agents.rgb.floor_segmenter import (
    DOOR,
    FLOOR,
    SUBPATCHES_PER_SIDE,
    WEIGHTS_PATH,
    FeatureExtractor,
    build_head,
)
from scenemem.agents.sim.furnish import furnish_house
from scenemem.agents.sim.procthor import read_houses

TRAINING_HOUSES, HELD_OUT_HOUSES = range(10), range(10, 14)
TRAINING_IMAGES_PER_HOUSE, TEST_IMAGES_PER_SITE = 44, 12
EPOCH_COUNT, BATCH_SIZE = 12, 4
FEATURE_DROPOUT = 0.15
DOOR_WEIGHT = 4.0  # of the door channel's loss: thresholds cover few pixels

load_extractor = cache(FeatureExtractor)


def load_features(path, generate_images):
    """Return each image's features, and its labels and scored fraction per sub-patch. They are cached in `path`."""
    if not path.exists():
        examples = []
        for colour, labels, is_scored in generate_images():
            features = load_extractor().extract_features(colour)
            shape = [SUBPATCHES_PER_SIDE * side for side in features.shape[1:]]
            masks = torch.tensor(np.concatenate([labels, is_scored[None]])).float()
            fractions = functional.interpolate(masks[None], shape, mode="bilinear", antialias=True)[0]
            examples.append((features.half(), fractions[:-1].half(), fractions[-1].half()))
        torch.save(examples, path)
    return torch.load(path)


def load_house_features(cache_directory, index, count, *, augment):
    def generate_images():
        data = Path(os.environ["SCENEMEM_DATA"])
        house = furnish_house(read_houses(data / "houses", index + 1)[index], data / "furnished")
        return render_examples(house, count, np.random.default_rng(index), augment=augment)

    return load_features(cache_directory / f"house-{index}-{count}.pt", generate_images)


def fit_head(examples):
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # saturated outputs have denormal gradients, which are slow on a CPU
    rng, head = np.random.default_rng(0), build_head().to(memory_format=torch.channels_last)
    examples_by_shape = defaultdict(list)
    for features, labels, _ in examples:
        examples_by_shape[features.shape].append((features.permute(1, 2, 0).contiguous(), labels))
    batches = [
        [group[index] for index in order[start : start + BATCH_SIZE]]
        for _ in range(EPOCH_COUNT)
        for group in examples_by_shape.values()
        for order in [rng.permutation(len(group))]
        for start in range(0, len(group), BATCH_SIZE)
    ]
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, len(batches), pct_start=0.1)
    for index in rng.permutation(len(batches)):
        features, labels = (torch.stack(tensors).float() for tensors in zip(*batches[index], strict=True))
        features *= functional.dropout(torch.ones(len(features), 1, 1, features.shape[-1]), FEATURE_DROPOUT)
        logits = head(features.permute(0, 3, 1, 2))
        losses = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none").mean((0, 2, 3))
        optimizer.zero_grad()
        (losses.sum() + (DOOR_WEIGHT - 1) * losses[DOOR]).backward()
        optimizer.step()
        schedule.step()
    return head


@torch.no_grad()
def print_scores(name, head, examples, channel=FLOOR):
    """Print the scores of one channel, over the sub-patches that are below the horizon and have depth."""
    counts = np.zeros(4)
    for features, labels, scored_fractions in examples:
        outcomes = 2 * (labels[channel] > 0.5 * scored_fractions) + (head(features[None].float())[0, channel] > 0)
        counts += np.bincount(outcomes[scored_fractions > 0.5], minlength=4)
    true_negative, false_positive, false_negative, true_positive = counts / counts.sum()
    print(
        f"{name}: {len(examples)} images, positive {true_positive + false_negative:.1%}, "
        f"accuracy {true_positive + true_negative:.1%}, IoU {true_positive / (1 - true_negative):.1%}, "
        f"precision {true_positive / (true_positive + false_positive):.1%}, "
        f"recall {true_positive / (true_positive + false_negative):.1%}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache_directory", type=Path)
    parser.add_argument("--score-only", action="store_true", help="Score the current weights.")
    arguments = parser.parse_args()
    cache_directory = arguments.cache_directory
    cache_directory.mkdir(parents=True, exist_ok=True)

    def load_houses(indices, count, *, augment):
        houses = (load_house_features(cache_directory, index, count, augment=augment) for index in indices)
        return [example for examples in houses for example in examples]

    if not arguments.score_only:
        weights = fit_head(load_houses(TRAINING_HOUSES, TRAINING_IMAGES_PER_HOUSE, augment=True)).state_dict()
        np.savez_compressed(WEIGHTS_PATH, **{name: values.half().numpy() for name, values in weights.items()})
    head = build_head()
    head.load_state_dict({name: torch.tensor(values) for name, values in np.load(WEIGHTS_PATH).items()})
    rendered = load_houses(HELD_OUT_HOUSES, TEST_IMAGES_PER_SITE, augment=False)
    print_scores("held-out houses", head, rendered)
    print_scores("held-out houses, door thresholds", head, rendered, DOOR)
    real = {
        room: load_features(
            cache_directory / f"{room}.pt", lambda room=room: read_real_examples(room, TEST_IMAGES_PER_SITE)
        )
        for room in RECORDINGS
    }
    for room, examples in real.items():
        print_scores(room, head, examples)
    print_scores("all real rooms", head, [example for examples in real.values() for example in examples])


if __name__ == "__main__":
    main()
