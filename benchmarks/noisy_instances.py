"""A simulated instance source: one fused box for each object and session, with the errors of segmentation."""

import math

MISS_PROBABILITY = 0.15  # per object and session
RELABEL_PROBABILITY = 0.15  # that another class has the top probability
FRAGMENT_PROBABILITY = 0.05  # that a part of the object is reported as another object, under any label
POSITION_NOISE_M = 0.06  # standard deviation per session
LOG_SIZE_NOISE = 0.15


def generate_noisy_instances(rng, objects, labels):
    """Yield one session's (key, detection) pairs. `objects` maps keys to (label, position, size).

    The key is None for a fragment.
    """

    def make_detection(instance_id, names, position, size):
        instance = {"id": instance_id, "names": names}
        box = {"position": position, "size": size}
        return {"label": max(names, key=names.get), "score": rng.uniform(0.6, 0.99), **box, "instance": instance}

    for index, (key, (label, position, size)) in enumerate(objects.items()):
        if rng.random() > MISS_PROBABILITY:
            probability = 0.3 if rng.random() < RELABEL_PROBABILITY else 0.75
            names = {rng.choice(labels): 0.95 - probability, label: probability}
            noisy_position = [rng.gauss(value, POSITION_NOISE_M) for value in position]
            noisy_size = [side * math.exp(rng.gauss(0, LOG_SIZE_NOISE)) for side in size]
            yield key, make_detection(2 * index, names, noisy_position, noisy_size)
        if rng.random() < FRAGMENT_PROBABILITY:
            part_position = [value + side * rng.uniform(-0.4, 0.4) for value, side in zip(position, size, strict=True)]
            part_size = [side * rng.uniform(0.2, 0.5) for side in size]
            yield None, make_detection(2 * index + 1, {rng.choice(labels): 0.6}, part_position, part_size)
