"""Idempotent corrections, note edits and forgotten objects, over HTTP, in Python and on the command line."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from scenemem import SceneMemError
from tests.support.events import make_detection, make_session_events, make_view_frames

MUG_ID, CUP_ID = "o-mon-0-0", "o-mon-0-1"


@pytest.fixture
def room(memory, scene):
    frames = make_view_frames(make_detection("mug", (2, 0, 1)), make_detection("cup", (0, 3, 1)))
    memory.append(make_session_events(scene, "mon", frames))
    return scene


@pytest.mark.parametrize(
    "body",
    [
        {"action": "note", "id": MUG_ID, "text": "chipped"},
        {"action": "merge", "id": MUG_ID, "other_id": CUP_ID},
        {"action": "forget", "id": MUG_ID},
    ],
    ids=lambda body: body["action"],
)
def test_concurrent_and_late_retries_append_one_event(api_client, memory, room, body):
    def send_correction(_):
        response = api_client.post(f"/api/corrections?scene={room}", json=body, headers={"Idempotency-Key": "k1"})
        return response.status_code

    offset = memory.store.log.get_head(room).offset
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(send_correction, range(6))) == {204}
    assert memory.store.log.get_head(room).offset == offset + 1
    assert api_client.post(f"/api/corrections/undo?scene={room}", json={"key": "k1"}).status_code == 204
    assert send_correction(None) == 204
    assert (memory.history(MUG_ID, scene=room).notes, memory.history(CUP_ID, scene=room).label) == ([], "cup")


def test_key_covers_distinct_corrections_until_it_is_undone(memory, cli, room):
    corrections = memory.correct(room, key="batch")
    [lamp_id] = {corrections.add_object("lamp", (5, 5, 1)) for _ in range(2)}
    cli("correct", "--key", "batch", "rename", lamp_id, "torch", "--scene", room)
    assert memory.history(lamp_id, scene=room).label == "torch"
    cli("correct", "undo", "batch", "--scene", room)
    assert memory.count("objects", scene=room).total == 2
    with pytest.raises(SceneMemError, match="was undone"):
        corrections.note(MUG_ID, "would be lost")
    with pytest.raises(SceneMemError, match="no correction with the key 'other'"):
        corrections.undo("other")
    with pytest.raises(SceneMemError, match="key must be"):
        memory.correct(room, key="")


def test_notes_are_edited_and_deleted_by_text(memory, cli, room):
    for arguments in (("note", "a"), ("note", "b"), ("note", "c"), ("edit-note", "a", "z"), ("delete-note", "b")):
        cli("correct", arguments[0], MUG_ID, *arguments[1:], "--scene", room)
    assert "has no note 'b'" in cli("correct", "delete-note", MUG_ID, "b", "--scene", room, status=1).output
    assert "must not be blank" in cli("correct", "edit-note", MUG_ID, "c", " ", "--scene", room, status=1).output
    assert memory.history(MUG_ID, scene=room).notes == ["z", "c"]


def test_forgotten_objects_are_listed_until_restored(api_client, memory, cli, room):
    corrections = memory.correct(room)
    corrections.rename(MUG_ID, "beaker")
    corrections.forget(MUG_ID)
    memory.append(make_session_events(room, "agent", [{"type": "verdict", "object": CUP_ID, "real": False}]))
    listed = json.loads(cli("correct", "forgotten", "--json", "--scene", room).stdout)
    assert [(entry["label"], entry["position"], entry["source"]) for entry in listed] == [
        ("cup", None, "vlm"),
        ("beaker", [2, 0, 1], "user"),
    ]
    memory.correct(room, key="restore").restore(MUG_ID)
    assert [entry["id"] for entry in api_client.get(f"/api/forgotten?scene={room}").json()] == [CUP_ID]
    corrections.undo("restore")
    assert MUG_ID in cli("correct", "forgotten", "--scene", room).stdout
