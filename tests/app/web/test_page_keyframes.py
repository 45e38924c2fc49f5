"""End-to-end tests of the dense map, the image viewer, zones and alerts, on one touch-enabled page."""

import base64
import io

import numpy as np
import pytest
import shapely
from PIL import Image
from playwright.sync_api import expect

from scenemem.memory.events import make_system_event_header
from tests.support.events import MONDAY_UNIX_S, make_detection, make_session_events, make_view_frames
from tests.support.keyframe_visits import FURNITURE, make_keyframe_visit
from tests.support.page_driver import count_rendered, get_button, open_page, reset_after_test
from tests.support.webhook_receiver import run_webhook_receiver

SCENE = "page-keyframes"
OLD_BIN_TOP, NEW_BIN_TOP, CRATE_TOP = (0.3, 0.9, 0.5), (-0.9, 0.5, 0.5), (0.2, -0.15, 0.6)
ROOM_POLYGON = [(-3, -2.5, 0), (3.5, -2.5, 0), (3.5, 3, 0), (0, 3, 0), (0, 2.5, 0), (-3, 2.5, 0)]
RED, BLUE, GREY = (255, 0, 0), (0, 0, 255), (128, 128, 128)
# Draws only the dense map's layers, and returns the colour at each position.
READ_COLOURS = """async (positions) => {
    const { renderer } = await import("./static/map/map.js");
    const { isDenseMapLoaded } = await import("./static/map/tile-streaming.js");
    const deadline = Date.now() + 100_000;
    for (let frames = 0; frames < 3 && Date.now() < deadline; frames = isDenseMapLoaded() ? frames + 1 : 0)
        await new Promise(requestAnimationFrame);
    renderer.setProps({ layerFilter: ({ layer }) => layer.id.startsWith("dense") });
    window.isDrawing = true;
    renderer.redraw("test");
    window.isDrawing = false;
    const source = renderer.getCanvas();
    const context = new OffscreenCanvas(source.width, source.height).getContext("2d");
    context.drawImage(source, 0, 0);
    renderer.setProps({ layerFilter: null });
    const pixels = positions.map((position) => renderer.getViewports()[0].project(position));
    return pixels.map(([x, y]) => [...context.getImageData(x, y, 1, 1).data.slice(0, 3)]);
}"""


@pytest.fixture(scope="module")
def shared_page(browser, api_client, memory):
    """On Tuesday, in a rotated frame, the blue bin has moved. Monday's frame 14 has no keyframe."""
    moved = FURNITURE | {"bin": ((*NEW_BIN_TOP[:2], 0.25), *FURNITURE["bin"][1:])}
    monday = make_keyframe_visit(SCENE, "mon")
    del monday[14]["keyframe"]
    monday[-1]["room_polygons"] = [{"area": 0, "room": "store room", "vertices": ROOM_POLYGON}]
    memory.append(monday + make_keyframe_visit(SCENE, "tue", moved, day=1, yaw_deg=70))
    with open_page(browser, api_client, SCENE, draws=False, has_touch=True) as page:
        expect(page.locator("#counts")).to_contain_text("session")
        page.locator("#tilt").click()  # from above, nothing is occluded
        yield page


@pytest.fixture
def page(shared_page):
    yield from reset_after_test(shared_page)


def update_state(page, **values):
    page.evaluate("async (values) => (await import('./static/state.js')).updateState(values)", values)


def read_colours(page, *positions):
    return np.array(page.evaluate(READ_COLOURS, list(map(list, positions))))


def toggle_layer(page, name):
    page.locator("#layers button", has_text=name).click()


def get_screen_position(page, position):
    script = "async (position) => (await import('./static/map/map.js')).renderer.getViewports()[0].project(position)"
    (x, y, _), box = page.evaluate(script, list(position)), page.locator("#map").bounding_box()
    return box["x"] + x, box["y"] + y


def list_rules(memory):
    return [status for status in memory.alerts.list_rules() if status.rule.scene == SCENE]


def select_bin(page, memory):
    [row] = memory.cypher("MATCH (o:Object {scene: $scene, label: 'bin'}) RETURN o.id AS id", {"scene": SCENE})
    update_state(page, selected=row["id"])


def assert_bin_is_outlined(image):
    expect(image).to_have_js_property("naturalWidth", 640)
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(image.get_attribute("src").partition(",")[2]))), int)
    outline, bin_pixels = (np.argwhere(np.abs(pixels - colour).max(-1) < 60) for colour in ((255, 0, 255), BLUE))
    assert ((outline.min(axis=0) <= bin_pixels) & (bin_pixels <= outline.max(axis=0))).all(axis=1).mean() > 0.95


def test_dense_map_has_the_colours_of_the_selected_time_and_highlights_changes(page):
    positions = CRATE_TOP, OLD_BIN_TOP, NEW_BIN_TOP
    expect(page.locator("#changes .entry b")).to_have_text(["bin"])
    crate, ghost, highlighted = read_colours(page, *positions)
    assert crate == pytest.approx(RED, abs=30)
    assert highlighted == pytest.approx((140, 105, 255), abs=30)  # blue, tinted violet
    assert ghost[2] > ghost[0] + 40
    toggle_layer(page, "changes")
    assert read_colours(page, *positions) == pytest.approx(np.array([RED, GREY, BLUE]), abs=30)
    update_state(page, at=1000 * (MONDAY_UNIX_S + 3600))
    assert read_colours(page, *positions) == pytest.approx(np.array([RED, BLUE, GREY]), abs=30)
    toggle_layer(page, "changes")
    page.locator("#toolbar").get_by_label("Cut").fill("0.3")
    assert read_colours(page, CRATE_TOP)[0] != pytest.approx(RED, abs=30)
    page.locator("#toolbar").get_by_label("Cut").fill("1.6")


def test_boxes_are_outlines_only_over_the_dense_map_and_rooms_are_their_polygons(page):
    read_colours(page)
    assert count_rendered(page, "objects-outlines") == 2
    toggle_layer(page, "surfaces")
    assert [count_rendered(page, layer) for layer in ("objects-outlines", "objects")] == [0, 2]
    toggle_layer(page, "surfaces")
    script = """async () => (await import("./static/map/map.js")).renderer.props.layers.flat()
        .find(({ id }) => id === "room-edges").props.data.map(({ ring }) => ring.slice(1).map(([x, y]) => [x, y]))"""
    [ring] = page.evaluate(script)
    assert (shapely.Polygon(ring) ^ shapely.Polygon(ROOM_POLYGON)).area < 0.1


def test_tile_selection_covers_a_building_once_within_the_budget(page):
    script = """async ([zoom, pointBudget]) => {
        const { buildQuadtree, selectTiles } = await import("./static/map/tile-selection.js");
        const { camera } = await import("./static/map/map.js");
        const submaps = Array.from({ length: 1600 }, (_, i) => {
            return { x: (i % 40) - 20, y: Math.floor(i / 40) - 20, version: "", min_z: 0, max_z: 2 };
        });
        const roots = buildQuadtree(submaps, { side: 4.8, voxel_size: 0.03, max_level: 6 });
        const viewport = camera.createViewport({ target: [1, 1, 0], zoom, rotationX: 89.9, rotationOrbit: 0 });
        const limits = { pointBudget, maxTileCount: 64, maxSpacingPx: 1 };
        const { drawn } = selectTiles(roots, viewport, () => 1000, limits);
        const isInside = (submap, { level, x, y }) => submap.x >> level === x && submap.y >> level === y;
        const coverCounts = submaps.map((submap) => drawn.filter((node) => isInside(submap, node)).length);
        return { levels: drawn.map(({ level }) => level), coverCounts: [...new Set(coverCounts)].sort() };
    }"""
    overview, limited, near = (page.evaluate(script, view) for view in ([1.4, 64_000], [1.4, 10_000], [8, 64_000]))
    assert overview["coverCounts"] == limited["coverCounts"] == [1]
    assert len(limited["levels"]) <= 10 < len(overview["levels"])
    assert (set(near["levels"]), near["coverCounts"]) == ({0}, [0, 1])
    assert len(near["levels"]) <= 4


def test_a_change_among_many_objects_rebuilds_only_the_small_layer(page):
    script = """async () => {
        const { createObjectLayers } = await import("./static/map/object-layers.js");
        const { applyDelta } = await import("./static/rows.js");
        const { state } = await import("./static/state.js");
        const [template] = state.rows.objects.values();
        const applyRows = (objects) => {
            const tables = Object.fromEntries(Object.keys(state.rows).map((name) => [name, []]));
            applyDelta({ whole: false, tables: { ...tables, objects } });
            return createObjectLayers().filter(({ id }) => /^objects\\d*$/.test(id)).map(({ props }) => props.data);
        };
        const makeRow = (i, z) => {
            const position = [(i % 100) - 320, Math.floor(i / 100), z];
            const states = [{ ...template.states[0], position, until: null }];
            return [`copy ${i}`, { ...template, id: `copy ${i}`, states }];
        };
        const countObjects = (layers) => layers.flat().length;
        const [{ view }, initialCount] = [state, countObjects(applyRows([]))];
        const copies = Array.from({ length: 6000 }, (_, i) => makeRow(i, 1));
        applyRows(copies);
        const [before, after] = [applyRows([makeRow(7, 1.1)]), applyRows([makeRow(7, 1.2)])];
        const rebuilt = after.filter((data, i) => data !== before[i]);
        return {
            added: countObjects(after) - initialCount,
            rebuiltLayers: rebuilt.length,
            isSmall: rebuilt[0].length < 500,
            z: rebuilt[0].find(({ id }) => id === "copy 7").position[2],
            isViewKept: view === state.view,
            left: countObjects(applyRows(copies.map(([id]) => [id, null]))) - initialCount,
        };
    }"""
    expected = {"added": 6000, "rebuiltLayers": 1, "isSmall": True, "z": 1.2, "isViewKept": True, "left": 0}
    assert page.evaluate(script) == expected


def test_a_frame_opens_its_keyframe_or_the_nearest(page, memory):
    select_bin(page, memory)
    page.locator("#card .session summary", has_text="mon").click()
    frames, caption = page.locator("#card .session", has_text="mon"), page.locator("#image-viewer figcaption")
    frames.locator(".frame", has_text="frame 16").click()
    expect(caption.locator("b")).to_have_text("Frame 16")
    assert_bin_is_outlined(page.locator("#image-viewer img"))
    frames.locator(".frame", has_text="frame 14").click()
    expect(caption).to_contain_text("the nearest keyframe to frame 14")
    expect(caption).to_contain_text("mon")
    page.keyboard.press("Escape")
    expect(page.locator("#image-viewer")).to_be_hidden()
    expect(page.locator("#card")).to_be_visible()


def test_a_change_compares_the_keyframes_before_and_after(page, memory):
    select_bin(page, memory)
    page.locator("#card .moved .compare").tap()
    expect(page.locator("#image-viewer h1")).to_have_text("bin moved")
    expect(page.locator("#image-viewer figcaption b")).to_contain_text(["Before", "After"])
    expect(page.locator("#image-viewer figcaption small")).to_contain_text(["mon", "tue"])
    for image in page.locator("#image-viewer img").all():
        assert_bin_is_outlined(image)
    page.locator("#image-viewer img").first.tap()
    expect(page.locator("#image-viewer img:visible")).to_have_count(1)


def test_zones_are_drawn_by_mouse_and_by_touch_and_removed(page, memory):
    get_button(page, "Fit").click()
    get_button(page, "Draw zone").click()
    name, chips = page.get_by_label("Zone name"), page.locator("#zone-editor .chip")
    bow_tie = [(-2.5, 2.2), (-1, 1), (-1, 2.2), (-2.5, 1)]
    for corner in bow_tie:
        page.mouse.click(*get_screen_position(page, (*corner, 0)))
    name.fill("<b>lobby")
    get_button(page, "Save zone").click()
    expect(page.locator("#zone-editor .error")).to_be_visible()
    get_button(page, "Undo corner").click()  # the draft and the name were kept
    get_button(page, "Save zone").click()
    expect(chips).to_contain_text(["<b>lobby"])

    for corner in [(1, 2.2), (2.5, 1)]:
        page.touchscreen.tap(*get_screen_position(page, (*corner, 0)))
    name.fill("<b>lobby")
    expect(get_button(page, "Replace")).to_be_enabled()
    name.fill("wet floor")
    page.get_by_label("Keep out").tap()
    get_button(page, "Save zone").tap()
    expect(chips).to_have_count(2)
    lobby, wet_floor = memory.zones(scene=SCENE)
    assert (lobby.keep_out, wet_floor.keep_out) == (False, True)
    assert np.array(lobby.polygon) == pytest.approx(np.array(bow_tie[:3]), abs=0.05)
    assert wet_floor.to_shape().bounds == pytest.approx((1, 1, 2.5, 2.2), abs=0.05)
    assert count_rendered(page, "zones") == 2

    chips.first.tap()
    get_button(page, "Remove <b>lobby?").tap()
    expect(chips).to_contain_text(["wet floor"])
    expect(chips).to_have_count(1)
    get_button(page, "Done").tap()
    assert [zone.name for zone in memory.zones(scene=SCENE)] == ["wet floor"]


def test_alerts_appear_as_they_fire_without_consuming_their_delivery(page, memory):
    expect(page.locator("#alerts[data-offset]")).to_be_attached()
    memory.draw_zone("exit", [(9, -1), (11, 1)], scene=SCENE)
    with run_webhook_receiver() as receiver:
        try:
            memory.alerts.add_rule("newcomer", receiver.url, scene=SCENE, on="appeared")
            memory.alerts.add_rule("exit blocked", receiver.url, scene=SCENE, zone="exit", for_s=0)
            for session, day, detections in (("wed", 2, []), ("thu", 3, [make_detection("cart", (10, 0, 0.5))])):
                frames = make_view_frames(*detections, camera_position=(12, 0, 1))
                alignment = {"type": "session_aligned", "target": session}
                memory.append(make_session_events(SCENE, session, [alignment, *frames], day))
            expect(page.locator("#alerts .notification b")).to_have_text(["newcomer", "exit blocked"])
            assert [status.delivered for status in list_rules(memory)] == [0, 0]
            memory.alerts.deliver_pending_alerts()
            assert [status.delivered for status in list_rules(memory)] == [1, 1]
            page.locator("#alerts .summary", has_text="cart appeared").click()
            expect(page.locator("#card h1")).to_have_text("cart")
            get_button(page, "Close images").click()
            get_button(page, "Dismiss all 2").click()
            expect(page.locator("#alerts .notification")).to_have_count(0)
        finally:
            for status in list_rules(memory):
                memory.alerts.remove_rule(status.rule.name)


def test_a_retracted_session_leaves_the_dense_map(page, memory):
    get_button(page, "Fit").click()
    read_colours(page)
    with page.expect_response(lambda response: "page/tile" in response.url):
        retraction = {"type": "session_retracted", "target": "tue"}
        memory.append([make_system_event_header(SCENE, "corrections") | retraction])
    assert read_colours(page, OLD_BIN_TOP, NEW_BIN_TOP) == pytest.approx(np.array([BLUE, GREY]), abs=30)
