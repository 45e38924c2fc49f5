"""End-to-end test of the web page on a mobile touch screen."""

from playwright.sync_api import expect

from tests.support.page_driver import get_button, get_center, get_map_label, get_property, open_page


def test_selection_timeline_correction_search_and_cypher_by_touch(browser, api_client):
    with open_page(browser, api_client, "flat", 390, 780, draws=False, has_touch=True, is_mobile=True) as page:
        page.touchscreen.tap(*get_center(get_map_label(page, "mug moved")))
        expect(page.locator("#card h1")).to_have_text("mug")
        card_box, map_box = page.locator("#card").bounding_box(), page.locator("#map").bounding_box()
        assert card_box["y"] >= map_box["y"] + map_box["height"]
        expect(page.locator("#route h2")).to_be_in_viewport()
        get_button(page, "Session before").tap()
        expect(page.get_by_label("Date")).to_be_in_viewport(ratio=1)
        expect(page.locator("#session")).to_have_text("monday")
        page.locator("#card h1").tap()
        expect(get_property(page, "Room")).to_be_visible()
        expect(get_property(page, "Room")).to_have_text("kitchen")

        get_button(page, "Note").tap()
        page.keyboard.insert_text("chipped")
        get_button(page, "Save").tap()
        expect(page.locator("#card blockquote")).to_have_text(["chipped"])
        get_button(page, "Undo").tap()
        expect(page.locator("#card blockquote")).to_have_count(0)
        page.locator("#card .close").tap()

        page.get_by_label("Search").fill("sofa")
        page.locator("#matches .entry").first.tap()
        expect(page.locator("#card h1")).to_have_text("sofa")
        page.locator("#card .close").tap()
        page.get_by_role("tab", name="Cypher").tap()
        get_button(page, "Run").tap()
        expect(page.locator("#cypher .hint")).to_contain_text("8 rows")
        assert page.errors == []
