"""The ON, NEXT_TO and PART_OF relations."""

import pytest

from tests.support.events import make_detection, make_frames


def make_box(instance_id, label, x, y, bottom, size, **instance_fields):
    instance = {"id": instance_id, "names": {label: 0.9}, **instance_fields}
    return make_detection(label, (x, y, bottom + size[2] / 2), score=0.99, size=size, instance=instance)


def get_relations(fold):
    labels = {row.id: row.label for row in fold.objects}
    pairs = ((row.kind, labels[row.subject], labels[row.object]) for row in fold.contacts)
    return {(kind, *(sorted(pair) if kind == "NEXT_TO" else pair)) for kind, *pair in pairs}


DESK = make_box(0, "desk", 0, 0, 0, (1.6, 0.8, 0.75))
DRAWER = make_box(1, "drawer", 0.4, 0.3, 0.4, (0.4, 0.2, 0.2), part_of=0)


@pytest.mark.parametrize(
    ("box", "is_on"),
    [
        (make_box(1, "monitor", 0, 0.2, 0.76, (0.5, 0.2, 0.4)), True),
        (make_box(1, "blinds", 0, 0.35, 0.8, (1.2, 0.05, 1.2)), False),
        (make_box(1, "picture", 0, 0.35, 0.87, (0.5, 0.03, 0.4)), False),
        (make_box(1, "picture", 0, 0.2, 0.76, (0.15, 0.05, 0.2)), True),
        (make_box(1, "bag", 0, 0, 0.4, (0.3, 0.2, 0.2)), False),  # under the top
    ],
)
def test_only_what_rests_on_the_top_is_on_a_desk(fold, box, is_on):
    fold.append_events("mon", make_frames(3, DESK, box))
    assert (("ON", box["label"], "desk") in get_relations(fold)) == is_on


def test_shelved_book_is_not_on_or_next_to_the_chair_whose_box_reaches_it(fold):
    chair, book = make_box(1, "chair", 0, 0.35, 0, (0.7, 0.8, 1)), make_box(2, "book", 0, 0.05, 0.6, (0.2, 0.1, 0.2))
    fold.append_events("mon", make_frames(3, chair, book))
    assert get_relations(fold) == {("ON", "book", "chair")}
    fold.append_events("mon", make_frames(3, make_box(0, "bookshelf", 0, 0, 0, (1, 0.3, 1.8))))
    assert get_relations(fold) == {("ON", "book", "bookshelf"), ("NEXT_TO", "bookshelf", "chair")}


def test_object_on_a_desk_is_next_to_only_what_is_close_on_that_desk(fold):
    size = (0.1, 0.1, 0.1)
    small = [
        make_box(index, label, x, 0.3, 0.75, size)
        for index, label, x in ((1, "mug", 0), (2, "can", 0.2), (3, "jar", 0.7))
    ]
    fold.append_events("mon", make_frames(3, DESK, *small, make_box(4, "chair", 0, 0.7, 0, (0.5, 0.5, 0.9))))
    assert {pair for kind, *labels in get_relations(fold) if kind == "NEXT_TO" and (pair := tuple(labels))} == {
        ("can", "mug"),
        ("chair", "desk"),
    }


@pytest.mark.parametrize("order", [[DESK, DRAWER], [DRAWER, DESK]], ids=["whole first", "part first"])
def test_part_has_only_its_part_of_relation(fold, order):
    for detection in (*order, make_box(2, "chair", 0.4, 0.7, 0, (0.5, 0.5, 0.9))):
        fold.append_events("mon", make_frames(3, detection))
    assert get_relations(fold) == {("PART_OF", "drawer", "desk"), ("NEXT_TO", "chair", "desk")}


def test_part_follows_a_merge_of_its_whole_and_can_be_retracted(fold):
    fold.append_events(
        "mon", make_frames(3, make_box(5, "table", -1.7, 0, 0, (1.6, 0.8, 0.75))) + make_frames(3, DESK, DRAWER)
    )
    table_id, desk_id = fold.get_object("table").id, fold.get_object("desk").id
    fold.append_correction("objects_merged", objects=[table_id, desk_id])
    assert [row.object for row in fold.contacts if row.kind == "PART_OF"] == [table_id]
    fold.append_events("mon", make_frames(1, DRAWER | {"instance": {"id": 1, "part_of": 1}}))
    assert "PART_OF" not in [row.kind for row in fold.contacts]
