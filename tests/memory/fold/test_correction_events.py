"""Correction events: rename, note, merge, split, forget, verdict, retraction, room names and relation priors."""

from tests.support.events import make_detection, make_frames, make_view_frames, make_waypoint_path

MUG, CUP = make_detection("mug", (2, 0, 1)), make_detection("cup", (0, 3, 1))
FIRST_ID, SECOND_ID = "o-mon-0-0", "o-mon-0-1"


def test_rename_and_note_survive_relocation(fold):
    fold.append_events("mon", make_view_frames(MUG)).append_correction(
        "object_renamed", object=FIRST_ID, label="tea mug"
    )
    fold.append_correction("note_added", object=FIRST_ID, text="chipped").append_events(
        "tue", make_view_frames(make_detection("mug", (0, 3, 1))), day=1
    )
    assert (fold.get_object("tea mug").notes, fold.get_object("tea mug").position) == (("chipped",), (0, 3, 1))


def test_detection_id_resolves_to_its_object(fold):
    fold.append_events("mon", make_view_frames(MUG, CUP)).append_correction(
        "note_added", object="o-mon-7-1", text="from the eighth frame"
    )
    assert fold.get_object("cup").notes == ("from the eighth frame",)


def test_unresolved_id_has_no_effect(fold):
    original_rows = fold.append_events("mon", make_view_frames(MUG)).objects
    for object_id in ("o-mon-99-0", "o-mon-0-7", "o-never-0-0", "mug"):
        fold.append_correction("object_forgotten", object=object_id).append_correction(
            "object_split", sighting=object_id
        )
    assert fold.objects == original_rows


def test_merge_keeps_both_ids_and_split_reverts_it(fold):
    original_rows = fold.append_events("mon", make_view_frames(MUG, CUP)).objects
    fold.append_correction("objects_merged", objects=[SECOND_ID, FIRST_ID]).append_correction(
        "note_added", object=SECOND_ID, text="one"
    )
    assert [(row.id, row.notes) for row in fold.objects] == [(FIRST_ID, ("one",))]
    fold.append_correction("object_split", sighting=SECOND_ID)
    assert fold.objects == [original_rows[0], original_rows[1]._replace(notes=("one",))]


def test_note_edits_apply_in_log_order_and_follow_a_split(fold):
    fold.append_events("mon", make_view_frames(MUG, CUP))
    for text in ("old", "doubled", "doubled", "deleted"):
        fold.append_correction("note_added", object=SECOND_ID, text=text)
    fold.append_correction("objects_merged", objects=[FIRST_ID, SECOND_ID])
    fold.append_correction("note_edited", object=FIRST_ID, text="old", new_text="new")
    fold.append_correction("note_edited", object=FIRST_ID, text="deleted")
    fold.append_correction("note_added", object=SECOND_ID, text="old")
    assert [row.notes for row in fold.objects] == [("new", "doubled", "old")]
    fold.append_correction("object_split", sighting=SECOND_ID)
    assert [row.notes for row in fold.objects] == [(), ("new", "doubled", "old")]


def test_split_permanently_reverts_wrong_relocation(fold):
    fold.append_events("mon", make_view_frames(MUG)).append_events(
        "tue", make_view_frames(make_detection("mug", (0, 3, 1))), day=1
    )
    fold.append_correction("object_split", sighting="o-tue-0-0").append_events(
        "wed", make_view_frames(make_detection("mug", (0, 3, 1))), day=2
    )
    assert [(row.id, row.status) for row in fold.objects] == [(FIRST_ID, "missing"), ("o-tue-0-0", "present")]


def test_split_reverts_automatic_track_merge(fold):
    for x, length in ((-1, 1), (1, 1), (0, 3)):
        fold.append_events("mon", make_frames(6, make_detection("desk", (x, 2, 0.4), size=[length, 0.9, 0.75])))
    assert "o-mon-6-0" in fold.get_object("desk").seen_in[0].sightings
    assert [row.id for row in fold.append_correction("object_split", sighting="o-mon-6-0").objects] == [
        FIRST_ID,
        "o-mon-6-0",
    ]
    assert (
        len(fold.append_events("@undo", [{"type": "session_retracted", "target": "@corrections"}], day=101).objects)
        == 1
    )


def test_retracting_split_restores_track_merge(fold):
    for x, length in ((-1, 1), (1, 1), (0, 3)):
        fold.append_events("mon", make_frames(6, make_detection("desk", (x, 2, 0.4), size=[length, 0.9, 0.75])))
    original_rows = fold.objects
    assert len(fold.append_events("@split", [{"type": "object_split", "sighting": "o-mon-6-0"}]).objects) == 2
    assert fold.append_correction("session_retracted", target="@split").objects == original_rows


def test_forgotten_object_stays_hidden_when_detected_again(fold):
    fold.append_events("mon", make_view_frames(MUG)).append_correction(
        "object_forgotten", object=FIRST_ID
    ).append_events("tue", make_view_frames(MUG), day=1)
    assert fold.objects == []
    assert fold.append_correction("verdict", object=FIRST_ID, real=True).get_object("mug").last_session == "tue"


def test_verdict_relabels_or_hides_object(fold):
    fold.append_events("mon", make_view_frames(MUG, CUP)).append_correction(
        "verdict", object=FIRST_ID, real=False, label="vase"
    )
    assert [row.label for row in fold.append_correction("verdict", object=SECOND_ID, real=False).objects] == ["vase"]


def test_retraction_removes_session_and_is_reversible(fold):
    monday_rows = fold.append_events("mon", make_view_frames(MUG)).objects
    combined_rows = fold.append_events("tue", make_view_frames(CUP), day=1).objects
    assert fold.append_correction("session_retracted", target="tue").objects == monday_rows
    assert [row.name for row in fold.sessions] == ["mon"]
    assert fold.append_correction("session_retracted", target="tue", retracted=False).objects == combined_rows


def test_room_keeps_name_when_extended(fold):
    fold.append_events("mon", make_waypoint_path([(0, 0, 0)], room="bedroom")).append_correction(
        "room_named", room="r-mon-0-0", name="guest room"
    )
    assert [
        room.name
        for room in fold.append_events("mon", make_waypoint_path([(0, 0, 0), (3, 0, 0)], room="bedroom")).rooms
    ] == ["guest room"]


def test_inferred_relation_is_fused_with_prior_by_confidence(fold):
    pair = {"subject": "couch", "object": "tv"}
    prior = {**pair, "distance": 3.0, "confidence": 0.5, "topology": "near"}
    fold.append_correction("priors", relations=[prior])
    fold.append_correction("relations_inferred", relations=[{**pair, "distance": 1.5, "confidence": 1.0}])
    [row] = fold.append_correction("priors", relations=[prior]).relations
    assert (row.subject, row.object, row.topology) == ("sofa", "television", "near")
    assert (round(row.confidence, 6), round(row.distance, 6)) == (0.6, 2.5)
