"""Tests that the page neither loses nor doubles a correction, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support import apartment
from tests.support.page_driver import (
    get_button,
    get_map_label,
    get_markers,
    open_shared_page,
    reset_after_test,
    select_by_search,
    submit_search,
)

SCENE = "corrected flat"
CORRECTIONS_URL = "**/api/corrections?*"


@pytest.fixture(scope="module")
def shared_page(browser, api_client, memory):
    memory.append(apartment.generate_cluttered_events(SCENE))
    yield from open_shared_page(browser, api_client, SCENE)


@pytest.fixture
def page(shared_page):
    yield from reset_after_test(shared_page)


def submit_correction(page, action, text=None):
    get_button(page, action).click()
    if text:
        page.keyboard.insert_text(text)
    get_button(page, "Save").click()


def get_notes(page):
    return page.locator("#card blockquote")


def test_every_correction_can_be_applied_and_undone(page, memory):
    def read_objects():
        query = "MATCH (o:Object {scene: $scene}) RETURN o.id, o.label, o.notes, o.status ORDER BY o.id"
        return memory.cypher(query, {"scene": SCENE})

    before, counts, heading = read_objects(), page.locator("#counts"), page.locator("#card h1")
    select_by_search(page, "mug")
    submit_correction(page, "Rename", "beaker")
    expect(heading).to_have_text("beaker")
    submit_correction(page, "Note", "chipped")
    submit_correction(page, "Edit", apartment.MARKUP)
    expect(get_notes(page)).to_have_text([apartment.MARKUP])
    get_button(page, "Delete").click()
    expect(get_notes(page)).to_have_count(0)
    submit_correction(page, "Split")
    expect(counts).to_contain_text(f"{len(before) + 1} objects")
    select_by_search(page, "plant")
    submit_correction(page, "Merge")
    expect(counts).to_contain_text(f"{len(before)} objects")
    expect(page.locator("#card .session b")).to_have_text(["tuesday", "monday"])  # the card shows the merged object
    get_button(page, "Forget").click()
    expect(counts).to_contain_text(f"{len(before) - 1} objects")
    select_by_search(page, "hallway")
    submit_correction(page, "Name", "gallery")
    expect(heading).to_have_text("gallery")
    for summary in ("Named", "Forgot", "Merged", "Split", "Deleted a note", "Edited a note", "Added a note", "Renamed"):
        expect(page.locator("#undo")).to_contain_text(summary)
        get_button(page, "Undo").click()
    expect(heading).to_have_text("mug")
    assert read_objects() == before
    assert memory.find("hallway", kind="room", scene=SCENE)[0].label == "hallway"
    assert memory.verify(SCENE) == []


def test_rejected_correction_shows_error_without_undo(page):
    select_by_search(page, "sofa")
    submit_correction(page, "Note", "leather")
    expect(get_button(page, "Undo")).to_be_visible()
    select_by_search(page, "fridge")
    submit_correction(page, "Rename", " ")
    expect(page.locator("#undo .error")).to_contain_text("Could not rename “fridge”")
    expect(get_button(page, "Undo")).to_have_count(0)
    page.locator("#undo").get_by_label("Dismiss").click()
    expect(page.locator("#undo")).to_contain_text("Added a note to “sofa”")


def test_corrections_are_queued_behind_a_slow_request(page):
    held_routes = []
    page.route(CORRECTIONS_URL, lambda route: held_routes.append(route), times=1)
    select_by_search(page, "bed")
    submit_correction(page, "Rename", "bunk")
    submit_correction(page, "Note", "creaks")
    get_button(page, "Note").click()
    page.keyboard.insert_text("a draft")
    expect(page.locator("#undo")).to_have_text("Saving…")
    held_routes[0].continue_()
    expect(page.locator("#card h1")).to_have_text("bunk")
    expect(get_notes(page)).to_have_text(["creaks"])
    expect(page.get_by_role("textbox", name="Note")).to_have_value("a draft")


def test_lost_response_stores_one_note_and_reload_keeps_unsaved_and_forgotten(page, api_client, memory):
    def lose_response(route):
        headers = {name: route.request.headers[name] for name in ("content-type", "idempotency-key")}
        api_client.post(route.request.url, content=route.request.post_data, headers=headers).raise_for_status()
        route.abort()

    select_by_search(page, "spoon")
    get_button(page, "Forget").click()
    expect(page.locator("#card")).to_be_hidden()
    page.route(CORRECTIONS_URL, lose_response)
    select_by_search(page, "sink")
    submit_correction(page, "Note", "drips")
    expect(get_notes(page)).to_have_text(["drips"])
    get_button(page, "Save").click()
    submit_correction(page, "Note", "typed offline")
    page.reload()
    expect(page.locator("#undo")).to_contain_text("Sav", ignore_case=True)
    page.unroute_all(behavior="wait")
    expect(get_notes(page)).to_have_text(["drips", "typed offline"])
    note_texts = [event.text for event in memory.store.log.read_events(SCENE) if event.type == "note_added"]
    assert note_texts.count("drips") == 1

    page.locator("#forgotten summary").click()
    expect(page.locator("#forgotten .entry")).to_contain_text(["spoonkitchen"])
    get_button(page, "Restore").click()
    expect(page.locator("#forgotten")).to_contain_text("Nothing is forgotten")
    expect(page.locator("#card h1")).to_have_text("spoon")
    page.locator("#forgotten summary").click()


def test_merge_candidates_have_images_and_numbered_markers(page):
    submit_search(page, "the chair in the bedroom")
    get_button(page, "Merge").click()
    candidates = page.locator("#card .candidates .entry")
    expect(candidates.nth(1).locator("b")).to_have_text("2. chair")
    expect(candidates.nth(1).locator("img")).to_have_js_property("naturalWidth", 48)
    expect(get_map_label(page, "1. chair")).to_be_visible()
    expect(get_map_label(page, "2. chair")).to_be_visible()
    candidates.nth(2).click()  # downstairs
    expect(get_button(page, "Floor 1")).to_have_attribute("aria-pressed", "true")
    assert get_markers(page)[0]["text"] == "3. chair"
    page.locator("#card").get_by_role("button", name="Cancel").click()
    assert "3. chair" not in [marker["text"] for marker in get_markers(page)]
