"""End-to-end tests of the web page in Chromium."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support import apartment
from tests.support.page_driver import (
    count_rendered,
    draw_map,
    drop_file,
    get_camera_pose,
    get_center,
    get_map_label,
    get_property,
    open_shared_page,
    reset_after_test,
    submit_search,
    wait_for_map,
)

ACCENT = (255, 200, 87)


@pytest.fixture(scope="module")
def shared_page(browser, api_client):
    yield from open_shared_page(browser, api_client, "flat")


@pytest.fixture
def page(shared_page):
    yield from reset_after_test(shared_page)


def test_map_renders_only_the_selected_floor(page):
    expect(page.locator("#counts")).to_have_text("8 objects · 4 rooms · 4 places · 2 sessions")
    expect(get_map_label(page, "sofa")).to_be_visible()
    wait_for_map(page)
    assert [count_rendered(page, layer) for layer in ("places", "objects", "missing", "path")] == [3, 6, 1, 2]
    page.get_by_role("button", name="Floor 2").click()
    expect(get_map_label(page, "sofa")).to_have_count(0)
    assert [count_rendered(page, layer) for layer in ("rooms", "places", "objects", "robot")] == [1, 1, 1, 2]


def test_search_shows_marker_route_and_history(page):
    submit_search(page, "the mug")
    card = page.locator("#card")
    expect(card.locator("h1")).to_have_text("mug")
    expect(card.locator("img")).to_have_js_property("naturalWidth", 48)
    expect(card.locator(".states b")).to_have_text(["First seen", "Moved"])
    expect(card.locator(".session b")).to_have_text(["tuesday", "monday"])
    expect(card.locator(".frame")).to_have_count(12)
    expect(page.locator("#route h2")).to_contain_text("From the robot")
    expect(page.locator("#labels .selected:visible")).to_have_text(["mug"])
    assert count_rendered(page, "route") > 0
    page.add_style_tag(content="#labels { opacity: 0 }")
    wait_for_map(page)
    draw_map(page)
    pixels = Image.open(io.BytesIO(page.screenshot(clip=page.locator("#map").bounding_box()))).convert("RGB")
    assert {color: count for count, color in pixels.getcolors(2**24)}[ACCENT] > 100


def test_timeline_filters_changes_and_search_results(page):
    page.get_by_role("tab", name="Changes").click()
    expect(page.locator("#changes .entry b")).to_have_text(["plant", "mug", "keys"])
    expect(page.locator("#ticks i.missing")).to_have_count(1)
    assert [count_rendered(page, layer) for layer in ("changes", "moves")] == [3, 1]
    page.get_by_label("Time").fill("500")  # the end of Monday
    expect(page.locator("#changes .entry")).to_have_count(0)
    assert [count_rendered(page, layer) for layer in ("changes", "missing", "path")] == [0, 0, 1]
    page.get_by_role("tab", name="Find").click()
    submit_search(page, "mug")
    expect(page.locator("#matches .entry").first).to_contain_text("kitchen")
    page.get_by_role("button", name="Now").click()
    expect(page.locator("#matches .entry").first).to_contain_text("lounge")


def test_relations_tab_shows_priors_and_observations(page):
    page.get_by_role("tab", name="Relations").click()
    page.get_by_label("Target").fill("Fridge")
    page.keyboard.press("Enter")
    expect(page.locator("#relations .target")).to_have_text("refrigerator")
    expect(page.locator("#relations .edge.observed .node")).to_have_text(["kitchen"])
    assert page.locator("#relations .edge").count() > 3
    page.locator("#relations .edge.observed .node").click()
    expect(page.locator("#relations .target")).to_have_text("kitchen")


def test_cypher_console_renders_table_and_markers(page):
    page.get_by_role("tab", name="Cypher").click()
    query, status_text = page.get_by_label("Query", exact=True), page.locator("#cypher .results p")
    query.fill("MATCH (o:Object {scene: $scene, room: 'kitchen'}) RETURN o.label AS label, o.position, o.size")
    query.press("Control+Enter")
    expect(status_text).to_have_text("2 rows, 2 on the map.")
    assert sorted(page.locator("#cypher td:first-child").all_inner_texts()) == ["fridge", "sink"]
    assert count_rendered(page, "markers") == 2  # a size is not marked as a point
    query.fill("CREATE (:Object)")
    query.press("Control+Enter")
    expect(status_text).to_contain_text("scenemem correct")
    page.get_by_label("Cookbook").select_option("missing")
    page.locator("#cypher tr.marked").click()
    expect(page.locator("#card h1")).to_have_text("keys")


def test_labels_and_notes_are_not_parsed_as_html(page):
    page.get_by_role("button", name="Fit").click()
    pixel = get_center(get_map_label(page, "<img"))
    page.mouse.move(*pixel)
    expect(page.locator("#tooltip b")).to_have_text(apartment.MARKUP)
    page.mouse.click(*pixel)
    expect(page.locator("#card h1")).to_have_text(apartment.MARKUP)
    expect(page.locator("#card blockquote")).to_have_text(apartment.MARKUP)
    expect(page.locator("#route li").last).to_contain_text("<img")
    assert page.locator("img[src=x]").count() == 0


def test_drag_pans_with_camera_target_on_the_floor(page):
    page.get_by_role("button", name="Fit").click()
    before = get_camera_pose(page)
    page.mouse.move(800, 480)
    page.mouse.down()
    page.mouse.move(800, 380, steps=3)
    page.mouse.up()
    after = get_camera_pose(page)
    assert after["target"][1] < before["target"][1] - 0.5
    assert after["target"][2] == pytest.approx(0, abs=1e-6)
    page.get_by_role("button", name="Fit").click()


def test_objects_are_labelled_at_low_zoom(page):
    page.get_by_role("button", name="Floor 2").click()
    wait_for_map(page)
    page.evaluate("async () => (await import('./static/map/map.js')).camera.fitBounds([[12, 0, 3]], { maxZoom: 2 })")
    expect(page.locator("#scale")).to_have_text("20 m")
    expect(page.locator("#labels .object:visible")).to_have_text(["bed"])


def test_page_updates_during_ingest(page, api_client, memory, scene):
    first_event, *remaining_events = apartment.generate_events(scene)
    memory.append([first_event])
    page.get_by_label("Scene", exact=True).select_option(scene)
    expect(page.locator("#counts")).to_have_text("1 room · 2 places · 1 session")
    api_client.post("/api/events", json=remaining_events)
    expect(get_map_label(page, "plant")).to_be_visible()
    assert count_rendered(page, "objects") == 6
    memory.correct(scene).forget(memory.find("plant", scene=scene)[0].id)
    expect(get_map_label(page, "plant")).to_have_count(0)
    assert count_rendered(page, "objects") == 5


def test_dropped_image_selects_matching_object(page, memory, scene):
    pytest.importorskip("torch")
    from tests.support.mug_images import append_mug_session, draw_mug, encode_jpeg

    append_mug_session(memory, scene, "mon", "red", "blue")
    page.get_by_label("Scene", exact=True).select_option(scene)
    expect(page.locator("#counts")).to_contain_text("2 objects")
    drop_file(page, "mine.jpg", encode_jpeg(draw_mug("blue", offset_px=12)))
    expect(get_property(page, "Position")).to_have_text("3.00, 0.00, 1.00")
    page.get_by_label("Find by a photo").set_input_files(__file__)
    expect(page.locator("#matches .error")).to_be_visible()


def test_tight_crop_of_a_bean_bag_selects_it_among_blurred_books(page, memory, scene, data):
    pytest.importorskip("torch")
    from tests.support.mug_images import append_crop_session, encode_jpeg

    def crop_frame(index, *box):
        return Image.open(data / f"rooms/playroom/images/{index:04}.jpg").crop(box)

    book_corners = [(126, 46), (128, 100), (160, 84), (184, 42), (182, 124)]
    books = [("book", crop_frame(20, x, y, x + 34, y + 44)) for x, y in book_corners]
    seats = [("bean bag", crop_frame(76, 92, 42, 160, 128)), ("chair", crop_frame(55, 170, 112, 258, 212))]
    append_crop_session(memory, scene, books + seats)
    page.get_by_label("Scene", exact=True).select_option(scene)
    expect(page.locator("#counts")).to_contain_text("7 objects")
    drop_file(page, "crop.jpg", encode_jpeg(crop_frame(68, 262, 104, 308, 166)))
    expect(page.locator("#card h1")).to_have_text("bean bag")
    expect(page.locator("#matches .entry:visible b")).to_have_text(["bean bag"])
