"""ON and NEXT_TO on ScanNet's true boxes, against the relations that people stated in Nr3D's requests.

A stated relation is found if the object meant has that edge to an object with the anchor's label. The same test on
the other objects with its label, which the request should exclude, shows how selective the edges are.
"""

import gzip
import json
import os
import re
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.rows.diff import TrackedTables
from scenemem.memory.rows.spatial_relations import SpatialRelationBuilder

PREPOSITIONS = {"ON": "on|on top of", "NEXT_TO": "next to|beside"}
STRUCTURE_LABELS = ("floor", "wall", "ceiling")


def derive_relations(objects):
    tracked = TrackedTables()
    builder = SpatialRelationBuilder(tracked)
    for box in objects:
        geometry = {"position": tuple(box["center"]), "size": tuple(box["size"]), "yaw_deg": box["yaw_deg"]}
        context = {"concept": get_concept(box["label"]), "status": "present", "room_id": None, "seen_from": ()}
        builder.update_object(str(box["id"]), SimpleNamespace(**geometry, **context))
    return list(tracked.tables.contacts.values())


def score_scan(scan, counts):
    objects = [box for box in scan["objects"] if box["label"] not in STRUCTURE_LABELS]
    labels = {str(box["id"]): box["label"] for box in objects}
    relations = derive_relations(objects)
    edges = {(subject, kind, labels[other]) for subject, other, kind in relations}
    edges |= {(other, kind, labels[subject]) for subject, other, kind in relations if kind == "NEXT_TO"}
    counts.update(row.kind for row in relations)
    counts["objects"] += len(objects)
    anchors = "|".join(map(re.escape, sorted(set(labels.values()), key=len, reverse=True)))
    for request in scan["requests"]:
        target, text = str(request["object"]), request["text"].lower()
        if request["set"] != "nr3d" or target not in labels or re.search(r"\bnot\b|n't", text):
            continue
        for kind, prepositions in PREPOSITIONS.items():
            subject = rf"{re.escape(labels[target])}s? (?:that )?(?:is )?"
            if match := re.search(rf"{subject}(?:{prepositions}) (?:the|a) ({anchors})\b", text):
                for object_id, label in labels.items():
                    if label == labels[target]:
                        role = "meant" if object_id == target else "other"
                        counts[kind, role] += 1
                        counts[kind, role, "found"] += (object_id, kind, match[1]) in edges


def report_scores(paths):
    counts = Counter()
    for path in paths:
        score_scan(json.loads(gzip.decompress(path.read_bytes())), counts)
    for kind in PREPOSITIONS:
        meant, other = (counts[kind, role, "found"] / counts[kind, role] for role in ("meant", "other"))
        print(
            f"{kind}: {meant:.0%} of {counts[kind, 'meant']} stated relations, {other:.0%} of the other objects,"
            f" {counts[kind] / counts['objects']:.2f} edges per object"
        )


def main():
    paths = sorted((Path(os.environ["SCENEMEM_DATA"]) / "scans").glob("*.json.gz"))
    for name, parity in (("tuning rooms", 0), ("test rooms", 1)):
        print(name)
        report_scores([path for path in paths if int(path.name[5:9]) % 2 == parity])


if __name__ == "__main__":
    main()
