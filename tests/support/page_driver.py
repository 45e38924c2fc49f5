"""Playwright helpers for the page tests. A module shares one page, since software WebGL is slow to start."""

from playwright.sync_api import expect

from tests.support.http_token import TOKEN

TIMEOUT_MS = 40_000
EXPECTED_CONSOLE_ERRORS = ("status of 400", "net::ERR_FAILED")  # tests send invalid requests and abort connections
VIEWPORT = {"width": 1100, "height": 600}  # about the smallest in which the card is over the map
# Software rasterization takes most of a test's time, and only picking and screenshots need it.
SKIP_DRAW_CALLS = """
for (const name of ["drawArrays", "drawArraysInstanced", "drawElements", "drawElementsInstanced"]) {
    const draw = WebGL2RenderingContext.prototype[name];
    WebGL2RenderingContext.prototype[name] = function (...args) { if (window.isDrawing) draw.apply(this, args); };
}
const { getContext } = HTMLCanvasElement.prototype;
HTMLCanvasElement.prototype.getContext = function (type, options) {
    return getContext.call(this, type, { ...options, antialias: false });
};"""
expect.set_options(timeout=TIMEOUT_MS)


def open_page(browser, api_client, scene, width=VIEWPORT["width"], height=VIEWPORT["height"], *, draws=True, **options):
    """Open `scene` in a new page. `page.errors` collects script errors and requests to other origins."""
    options = {"reduced_motion": "reduce", "locale": "en-GB", "timezone_id": "UTC"} | options
    page = browser.new_page(viewport={"width": width, "height": height}, **options)
    page.set_default_timeout(TIMEOUT_MS)
    if not draws:
        page.add_init_script(SKIP_DRAW_CALLS)
    page.errors = errors = []
    allowed_prefixes = (str(api_client.base_url), f"blob:{api_client.base_url}", "data:")
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("console", lambda message: _is_unexpected_error(message) and errors.append(message.text))
    page.on("request", lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url))
    page.goto(f"{api_client.base_url}/?token={TOKEN}" + (f"&scene={scene}" if scene else ""))
    return page


def open_shared_page(browser, api_client, scene):
    """Implement a module's fixture that yields a page without draw calls."""
    with open_page(browser, api_client, scene, draws=False) as page:
        yield page


def draw_map(page):
    """Draw the map once, on a page without draw calls."""
    page.evaluate("""async () => {
        const { renderer } = await import("./static/map/map.js");
        window.isDrawing = true;
        renderer.redraw("test");
        window.isDrawing = false;
    }""")


def _is_unexpected_error(message):
    return message.type == "error" and not any(expected in message.text for expected in EXPECTED_CONSOLE_ERRORS)


def reset_after_test(page):
    """Implement a fixture that yields `page`, then restores its initial state and asserts that it had no errors."""
    expect(page.locator("#counts")).to_contain_text("session")
    yield page
    page.evaluate("""async () => (await import("./static/state.js")).updateState({
        tab: "find", at: null, selected: null, start: null, level: 1, search: "", photo: null,
        cypher: null, markers: {}, target: null, undoStack: [], correctionErrors: [], imageRequest: null
    })""")
    errors, page.errors[:] = list(page.errors), []
    assert errors == []


def count_rendered(page, layer):
    """Return the number of items that a map layer displays after the next animation frame."""
    script = """async (id) => {
        const { renderer } = await import("./static/map/map.js");
        await new Promise(requestAnimationFrame);
        const layer = renderer.props.layers.flat().find((layer) => layer.id === id);
        const { data = [], getFilterValue, filterRange } = layer?.props ?? {};
        const within = (value, n) => filterRange[n][0] <= value && value <= filterRange[n][1];
        return data.filter((item) => !getFilterValue || getFilterValue(item).every(within)).length;
    }"""
    return page.evaluate(script, layer)


def get_markers(page):
    return page.evaluate("async () => (await import('./static/map/object-layers.js')).getMarkers()")


def get_camera_pose(page):
    return page.evaluate("async () => (await import('./static/map/map.js')).camera.pose")


def drop_file(page, name, content, padding_bytes=0):
    script = """([name, bytes, paddingBytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes), new Uint8Array(paddingBytes)], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, [name, list(content), padding_bytes])


def submit_search(page, text):
    page.get_by_label("Search").fill(text)
    page.keyboard.press("Enter")


def select_by_search(page, text):
    submit_search(page, text)
    expect(page.locator("#card h1")).to_have_text(text)


def run_query(page, query):
    page.get_by_role("tab", name="Cypher").click()
    page.get_by_label("Query", exact=True).fill(query)
    page.keyboard.press("Control+Enter")


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_map_label(page, text):
    return page.locator("#labels span:visible", has_text=text)


def wait_for_map(page):
    """Wait until the map has been rendered with the room polygons, which load last."""
    page.evaluate("""async () => {
        const { state } = await import("./static/state.js");
        while (!state.roomPolygons.length) await new Promise(requestAnimationFrame);
        for (let frame = 0; frame < 4; frame++) await new Promise(requestAnimationFrame);
    }""")


def get_center(locator):
    wait_for_map(locator.page)
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def get_property(page, name):
    return page.locator(f"#card dt:text-is('{name}') + dd")
