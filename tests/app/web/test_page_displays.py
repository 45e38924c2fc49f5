"""Tests that the page's list, map, card and header agree with each other, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from scenemem import SceneMemory
from scenemem.web.application import create_app
from tests.support import apartment
from tests.support.page_driver import (
    VIEWPORT,
    count_rendered,
    drop_file,
    get_button,
    get_camera_pose,
    get_map_label,
    get_markers,
    get_property,
    open_page,
    open_shared_page,
    reset_after_test,
    run_query,
    select_by_search,
    submit_search,
)

SCENE = "cluttered flat"


@pytest.fixture(scope="module")
def shared_page(browser, api_client, memory):
    memory.append(apartment.generate_cluttered_events(SCENE))
    yield from open_shared_page(browser, api_client, SCENE)


@pytest.fixture
def page(shared_page):
    yield from reset_after_test(shared_page)


def test_empty_store_explains_search_and_run(browser, serve_app, tmp_path):
    with SceneMemory(tmp_path) as memory, serve_app(create_app(memory)) as client:
        page = open_page(browser, client, None, draws=False)
        submit_search(page, "mug")
        expect(page.locator("#matches")).to_contain_text("This memory is empty")
        run_query(page, "RETURN 1")
        expect(page.locator("#cypher .results")).to_contain_text("This memory is empty")
        assert page.errors == []
        page.close()


def test_small_objects_are_labelled_at_the_first_zoom(page):
    for label in apartment.CUTLERY:
        expect(get_map_label(page, label)).to_be_visible()
    assert page.locator("#labels .displaced:visible").count() > 0


def test_time_in_search_text_moves_map_card_route_and_counts(page):
    submit_search(page, "where was my mug on 2027-01-04")
    expect(page.locator("#matches .entry").first).to_contain_text("kitchen")
    expect(get_property(page, "Room")).to_have_text("kitchen")
    expect(page.locator("#route")).to_contain_text("kitchen")
    for image in ("#matches img", "#card summary img"):
        expect(page.locator(image).first).to_have_js_property("naturalWidth", apartment.MONDAY_CROP_WIDTH_PX)
    expect(page.locator("#counts")).to_have_text("24 objects · 4 rooms · 4 places · 1 session")
    submit_search(page, "mug")
    expect(get_property(page, "Room")).to_have_text("lounge")
    expect(page.locator("#card summary img")).to_have_js_property("naturalWidth", 48)
    expect(page.locator("#counts")).to_have_text("25 objects · 4 rooms · 4 places · 2 sessions")


def test_row_with_past_position_moves_the_timeline(page):
    run_query(page, "MATCH (o {scene: $scene, label: 'mug'})-[:WAS]->(s {room: 'kitchen'}) RETURN o.id, s.position")
    page.locator("#cypher tr.marked").first.click()
    expect(get_property(page, "Room")).to_have_text("kitchen")


def test_count_gives_the_total_and_lists_every_match(page):
    submit_search(page, "how many chairs")
    expect(page.locator("#matches .tally")).to_have_text("14 in all")
    expect(page.locator("#matches .entry")).to_have_count(14)
    expect(page.locator("#find .marker-floors button")).to_have_text(["11 on floor 1", "3 on floor 2"])


def test_unlikely_matches_are_not_marked(page):
    submit_search(page, "the chair in the bedroom")
    expect(page.locator("#matches .entry:visible")).to_have_count(3)
    expect(page.locator("#matches .unlikely .aside")).to_have_text(["<1%"] * 5)
    get_button(page, "Floor 1").click()
    assert get_markers(page) == []


@pytest.mark.parametrize("tab", ["cypher", "relations"])
def test_markers_on_another_floor_than_the_selection_are_shown(page, tab):
    select_by_search(page, "bed")
    if tab == "cypher":
        run_query(page, "MATCH (o:Object {scene: $scene, label: 'sofa'}) RETURN o.id")
    else:
        page.get_by_role("tab", name="Relations").click()
        page.get_by_label("Target").fill("sofa")
        page.keyboard.press("Enter")
    expect(page.locator("#labels .marker:visible")).to_have_text(["sofa"])
    get_button(page, "Floor 2").click()
    get_button(page, "1 on floor 1").click()
    expect(get_button(page, "Floor 1")).to_have_attribute("aria-pressed", "true")


def test_route_start_is_marked_and_directions_name_floors(page):
    select_by_search(page, "sofa")
    get_button(page, "Start routes here").click()
    expect(page.locator("#labels .start:visible")).to_have_text("Start: sofa")
    expect(page.locator("#route")).to_contain_text("Routes start at the sofa")
    assert count_rendered(page, "start") == 1
    select_by_search(page, "bed")
    expect(page.locator("#route .directions")).to_contain_text("up to floor 2")


def test_large_image_is_downscaled_or_refused_with_a_reason(page):
    with page.expect_request("**/api/page/search?*") as request:
        drop_file(page, "large.jpg", apartment.make_jpeg(), padding_bytes=35_000_000)
    assert int(request.value.all_headers()["content-length"]) < 2**20
    expect(page.locator("#matches .error")).to_contain_text("no image embeddings")
    drop_file(page, "large.raw", b"", padding_bytes=35_000_000)
    expect(page.locator("#matches .error")).to_contain_text("large.raw is over 32 MiB")


def test_expanded_card_is_readable_in_a_narrow_window(page):
    page.set_viewport_size(VIEWPORT | {"width": 960})
    select_by_search(page, "mug")
    page.locator("#side #card h1").click()
    title_box, image_box = (page.locator(f"#card summary {tag}").bounding_box() for tag in ("h1", "img"))
    assert title_box["width"] > 200
    assert min(image_box["width"], image_box["height"]) >= 150
    page.set_viewport_size(VIEWPORT)


def test_scene_switch_keeps_queries_and_link_restores_plan_view(page):
    run_query(page, "RETURN 'first' AS text")
    expect(page.locator("#cypher td")).to_have_text("first")
    page.get_by_label("Query", exact=True).fill("RETURN 'draft'")
    page.get_by_label("Cookbook").select_option("missing")
    get_button(page, "3D").click()
    get_button(page, "places").click()
    expect(page).to_have_url(re.compile("view=plan&hide=places"))
    page.get_by_label("Scene", exact=True).select_option("flat")
    expect(page.locator("#counts")).to_contain_text("8 objects")
    expect(page.locator("#cypher tbody")).to_contain_text("keys")
    expect(page.locator("#user-queries option").last).to_have_text("RETURN 'draft'")
    for name in ("3D", "places"):
        expect(get_button(page, name)).to_have_attribute("aria-pressed", "false")
    assert get_camera_pose(page)["rotationX"] > 89
