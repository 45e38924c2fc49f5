"""Builds perception's tracks and instances from (class probabilities by name, centre, size) rows."""

import numpy as np

from scenemem.ingest.perception.objects.instance_tracker import TrackedInstance
from scenemem.ingest.perception.objects.object_instance import InstanceView, ObjectInstance
from scenemem.ingest.perception.vocabulary import ClassVocabulary
from scenemem.memory.geometry.box_array import OrientedBoxArray

VOCABULARY = ClassVocabulary()


def make_tracks(*rows):
    return [
        TrackedInstance(
            index,
            OrientedBoxArray(np.array([centre], float), np.array([size], float), np.zeros(1)),
            VOCABULARY.to_probabilities(names),
            0.9,
            label=max(names, key=names.get),
        )
        for index, (names, centre, size) in enumerate(rows)
    ]


def make_instances(*rows):
    views = [InstanceView(1.0, 0, np.array([0.2, 0.2, 0.8, 0.8]))]
    return [
        ObjectInstance(track.box, [0], views, None, np.log(track.probabilities + 1e-9), 0 * track.probabilities, 0.9)
        for track in make_tracks(*rows)
    ]
