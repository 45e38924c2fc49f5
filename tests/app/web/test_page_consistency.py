"""Tests that the web page stays consistent with the scene graph across time travel and disconnects."""

import csv
import json
import re
import time

import pytest
from playwright.sync_api import expect

from scenemem.web.application import create_app
from tests.support import apartment
from tests.support.page_driver import (
    count_rendered,
    get_button,
    get_center,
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

LONG_RUNNING_QUERY = "UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b RETURN sum(a % b) AS endless"


@pytest.fixture(scope="module")
def shared_page(browser, api_client, edge_case_scene):
    yield from open_shared_page(browser, api_client, edge_case_scene)


@pytest.fixture
def page(shared_page):
    yield from reset_after_test(shared_page)


def test_url_restores_view_state(page):
    select_by_search(page, "bed")
    expect(page).to_have_url(re.compile("selected=.*floor=2&search=bed"))
    page.get_by_label("Date").fill("2027-01-04T12:00")
    run_query(page, "RETURN 'a & b #c' AS text")
    expect(page).to_have_url(re.compile("tab=cypher.*at=2027-01-04T12.*cypher=RETURN"))
    page.reload()
    expect(page.locator("#cypher td")).to_have_text("a & b #c")
    expect(get_property(page, "Floor")).to_have_text("2")
    expect(page.locator("#session")).to_have_text("monday")
    expect(get_button(page, "Floor 2")).to_have_attribute("aria-pressed", "true")
    expect(page.get_by_label("Search")).to_have_value("bed")
    page.get_by_role("tab", name="Changes").click()
    expect(page).to_have_url(re.compile("tab=changes"))
    page.go_back()
    expect(page.locator("#cypher td")).to_be_visible()


def test_download_has_all_rows_at_full_precision(page):
    run_query(page, "UNWIND range(1, 300) AS n RETURN n + 9007199254740992 AS big, 0.0 / 0 AS nan, '=1' AS text")
    expect(page.locator("#cypher tbody tr").first.locator("td")).to_have_text(["9007199254740993", "NaN", "=1"])
    downloads = {}
    for file_format in ("CSV", "JSON"):
        with page.expect_download() as download:
            get_button(page, f"Save {file_format}").click()
        downloads[file_format] = download.value.path().read_text()
    assert list(csv.reader(downloads["CSV"].splitlines()))[300] == [str(2**53 + 300), "nan", "'=1"]
    assert json.loads(downloads["JSON"])[299] == {"big": 2**53 + 300, "nan": "NaN", "text": "=1"}


def test_query_is_cancellable_and_cookbook_preserves_drafts(page, memory):
    def wait_until_running(count):
        list_transactions = (
            "SHOW TRANSACTIONS YIELD currentQuery WHERE currentQuery STARTS WITH 'UNWIND range(1, 100000)'"
        )
        deadline = time.monotonic() + 20  # shorter than the query timeout
        while len(memory.store.graph.get_connection().run(list_transactions, {}, writes=False)) != count:
            assert time.monotonic() < deadline
            page.wait_for_timeout(50)

    run_query(page, LONG_RUNNING_QUERY)
    wait_until_running(1)
    get_button(page, "Cancel").click()
    expect(page.locator("#cypher .results")).to_have_text("Cancelled.")
    page.reload()
    expect(page.locator("#counts")).to_contain_text("objects")
    expect(page.get_by_label("Query", exact=True)).to_have_value(LONG_RUNNING_QUERY)
    expect(page.locator("#running")).to_be_hidden()
    wait_until_running(0)
    run_query(page, LONG_RUNNING_QUERY)
    expect(page.locator("#running")).to_be_visible()
    page.get_by_label("Cookbook").select_option("missing")
    expect(page.locator("#cypher tbody")).to_contain_text("keys")
    wait_until_running(0)
    expect(page.locator("#user-queries option").last).to_have_attribute("title", LONG_RUNNING_QUERY)
    page.get_by_label("Query", exact=True).fill("RETURN 'mine'")
    page.get_by_label("Cookbook").select_option("rooms")
    page.get_by_label("Cookbook").select_option("RETURN 'mine'")
    expect(page.get_by_label("Query", exact=True)).to_have_value("RETURN 'mine'")


def test_unknown_label_or_property_shows_warning(page):
    run_query(page, "MATCH (o:Objekt) RETURN o")
    expect(page.locator("#cypher .warning")).to_contain_text("Objekt")
    run_query(page, "MATCH (o:Object {scene: $scene}) RETURN o.colur AS tint")
    expect(page.locator("#cypher .warning")).to_contain_text("colur")


def test_markers_use_row_positions_of_the_open_scene_only(page):
    status_text = page.locator("#cypher .hint")
    run_query(
        page, "MATCH (o {scene: $scene, label: 'mug'})-[:WAS]->(s {room: 'kitchen'}) RETURN o.id, s.position LIMIT 1"
    )
    expect(status_text).to_have_text("1 row, 1 on the map.")
    markers = get_markers(page)
    assert [(marker["text"], marker["position"]) for marker in markers] == [("mug", [0.6, 1.5, 0.9])]
    run_query(page, "MATCH (o:Object {scene: 'flat'}) RETURN o.id, o.position")
    expect(status_text).to_contain_text("8 rows, 0 on the map.")
    run_query(page, "MATCH (o:Object {label: 'sofa'}) WHERE o.scene IN ['flat', $scene] RETURN o")
    expect(status_text).to_contain_text("2 rows, 1 on the map.")


def test_prior_is_confirmed_only_by_matching_topology(page):
    def get_entry(text):
        return page.locator("#relations .entry", has=page.locator("b", has_text=re.compile(f"^{text}$")))

    page.get_by_role("tab", name="Relations").click()
    page.get_by_label("Target").fill("book")
    page.keyboard.press("Enter")
    expect(get_entry("next to desk")).to_contain_text("seen 1")
    expect(get_entry("on desk")).not_to_contain_text("seen")
    page.get_by_label("Target").fill("toilet")
    page.keyboard.press("Enter")
    expect(get_entry("in toilet")).to_contain_text("seen 1")
    expect(get_entry("holds .*")).to_have_count(0)
    page.get_by_role("button", name="Show the room").click()
    expect(get_entry("adjoins hallway")).to_contain_text("seen 1")
    expect(get_entry("in bathroom")).to_have_count(0)


def test_card_lists_all_evidence_and_tracks_timeline(page):
    select_by_search(page, "mug")
    expect(page.locator("#card .moved .views a")).to_have_text(["before", "after"])
    expect(page.locator("#card .views img").first).to_have_js_property("naturalWidth", 48)
    page.locator("#card .session summary", has_text="monday").click()
    frames = page.locator("#card .session", has_text="monday").locator(".frame")
    expect(frames).to_have_count(12)
    frames.first.press("Enter")  # its time rounds up to the next millisecond
    expect(get_property(page, "Room")).to_have_text("kitchen")
    expect(get_property(page, "Last seen")).to_contain_text("4 Jan")
    expect(frames.first).to_be_focused()
    page.get_by_label("Time").fill("500")
    select_by_search(page, "kitchen")
    expect(get_property(page, "Holds")).to_contain_text("mug")
    get_button(page, "Now").click()
    expect(get_property(page, "Holds")).not_to_contain_text("mug")


def test_ceiling_light_keeps_its_floor_and_route_names_endpoints(page):
    select_by_search(page, "ceiling light")
    expect(page.locator("#labels .selected:visible")).to_have_text("ceiling light")
    expect(get_button(page, "Floor 1")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#route h2")).to_contain_text("From the robot (floor 2) to the ceiling light (floor 1)")


def test_directions_exclude_landmarks_of_other_rooms(page, memory, edge_case_scene):
    observing_rooms_query = (
        "MATCH (p:Place {scene: $scene})-[:SEES]->({label: 'arc lamp', room: 'hallway'}) RETURN p.room"
    )
    assert {"p.room": "kitchen"} in memory.cypher(observing_rooms_query, {"scene": edge_case_scene})
    select_by_search(page, "sink")
    expect(page.locator("#route li", has_text="kitchen")).to_contain_text("until you see the book")


def test_label_click_selects_object_and_keeps_it_visible(page):
    get_button(page, "Fit").click()
    expect(get_map_label(page, "sofa")).to_be_visible()
    page.mouse.click(*get_center(get_map_label(page, "mug moved")))  # the label is offset from the mug, on the right
    expect(page.locator("#card h1")).to_have_text("mug")
    page.wait_for_function("""() => {
        const box = (selector) => document.querySelector(selector)?.getBoundingClientRect();
        return box("#labels .selected:not([hidden])")?.right < box("#card").left;
    }""")
    page.locator("#legend summary").click()
    expect(page.locator("#legend .rooms li")).to_have_text(["hallway", "kitchen", "toilet"])
    page.locator("#legend summary").click()


def test_match_lists_unmet_constraints_and_empty_result_clears_route(page):
    submit_search(page, "the toilet in the kitchen")
    expect(page.locator("#matches .entry").first).to_contain_text("Not known to be in the kitchen")
    expect(page.locator("#route li").first).to_be_visible()
    page.get_by_label("Search").fill("a giraffe")
    expect(page.locator("#matches")).to_contain_text("nothing like that")
    expect(page.locator("#route")).to_be_empty()
    assert count_rendered(page, "route") == 0


def test_keyboard_focus_survives_rerender(page):
    for name in ("Floor 2", "places", "places"):
        get_button(page, name).press("Enter")
        expect(get_button(page, name)).to_be_focused()
    page.get_by_role("tab", name="Find").press("ArrowLeft")
    expect(page.get_by_role("tab", name="Cypher")).to_be_focused()
    expect(page.locator("#cypher")).to_be_visible()


def test_page_reports_disconnect_and_recovers(page):
    connection, pending_routes = page.locator("#connection"), []
    page.route("**/api/**", lambda route: pending_routes.append(route))
    expect(connection).to_have_text("Not following")
    page.route("**/api/**", lambda route: route.abort())
    for route in pending_routes:
        route.abort()
    page.get_by_label("Search").fill("sofa")
    expect(page.locator("#matches .error")).to_be_visible()
    page.get_by_label("Time").fill("500")
    run_query(page, "RETURN 1")
    expect(page.locator("#cypher .error")).to_be_visible()
    page.unroute_all()
    expect(page.locator("#cypher td")).to_have_text("1")
    expect(page.locator("#matches .entry b").first).to_have_text("sofa")
    expect(page.locator("#changes")).to_contain_text("second session")
    expect(connection).to_have_text("Live")


def test_read_only_page_with_365_empty_sessions_shows_dates_and_notice(shared_page, browser, memory, serve_app, scene):
    shared_page.close()
    frame = {"type": "frame", "scene": scene, "seq": 0, "position": (0, 0, 1), "detections": []}
    memory.append(
        frame | {"session": f"day {day}", "time": apartment.MONDAY + (day - 365) * 86_400} for day in range(365)
    )
    with serve_app(create_app(memory, read_only=True)) as api_client:
        page = open_page(browser, api_client, scene, draws=False)
        expect(page.locator("#notice")).to_contain_text("three frames")
        dates = page.locator("#spans span")
        expect(dates.first).to_have_text("4 Jan 2026")
        assert dates.count() > 3
        assert all(date.evaluate("date => date.scrollWidth <= date.clientWidth") for date in dates.all()[:-1])
        get_button(page, "Session before").click()
        expect(page.locator("#session")).to_have_text("day 363")
        page.get_by_label("Scene", exact=True).select_option("flat")
        expect(page.locator("#counts")).to_contain_text("8 objects")
        select_by_search(page, "sofa")
        expect(page.locator("#card .session")).to_have_count(2)
        expect(page.locator("#card .corrections")).to_be_empty()
        response = api_client.post("/api/corrections?scene=flat", json={"action": "forget", "id": "o-1"})
        assert response.status_code == 404
        assert page.errors == []
        page.close()
