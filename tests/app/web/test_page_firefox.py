"""End-to-end test of the web page in the system's Firefox, through Marionette: Playwright cannot drive it."""

import shutil
import subprocess

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from tests.support.http_token import TOKEN

FIREFOX_PATH = shutil.which("firefox") or shutil.which("firefox-esr")
TIMEOUT_S = 40
OFFLINE_PREFERENCES = {"network.dns.disabled": True, "network.connectivity-service.enabled": False}

pytestmark = pytest.mark.skipif(not (FIREFOX_PATH and shutil.which("Xvfb")), reason="needs firefox and Xvfb on PATH")


@pytest.fixture
def display(monkeypatch):
    """Start Xvfb, since headless Firefox has no WebGL."""
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        yield
        server.terminate()


@pytest.fixture
def firefox(display, tmp_path):
    preferences = OFFLINE_PREFERENCES | {"webgl.force-enabled": True}
    browser = Marionette(
        app="fxdesktop", bin=FIREFOX_PATH, port=0, prefs=preferences, gecko_log=str(tmp_path / "gecko.log")
    )
    try:
        browser.start_session()
        browser.set_window_rect(width=1050, height=700)
        browser.timeout.implicit = TIMEOUT_S
        yield browser
    finally:
        browser.cleanup()


def test_search_correction_timeline_and_cypher_in_firefox(api_client, firefox):
    def wait_for_text(selector, text):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent).join()"
        Wait(firefox, TIMEOUT_S).until(lambda _: text in firefox.execute_script(script, [selector]), message=text)

    def find_element(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    firefox.navigate(f"{api_client.base_url}/?token={TOKEN}&scene=flat")
    wait_for_text("#counts", "8 objects")
    find_element("#search").send_keys("mug" + Keys.ENTER)
    wait_for_text("#labels .selected", "mug")  # labels are laid out after the map is rendered
    wait_for_text("#route", "to the mug")
    wait_for_text("#card .frame", "frame 27")
    find_element("#card [value=rename]").click()
    find_element("#card input").send_keys("beaker" + Keys.ENTER)
    wait_for_text("#card h1", "beaker")
    find_element("#card [value=merge]").click()
    wait_for_text("#labels .marker", "1. ")
    wait_for_text("#undo", "Renamed")
    find_element("#undo .link").click()
    wait_for_text("#card h1", "mug")
    find_element("#earlier").click()
    wait_for_text("#card dd", "kitchen")
    wait_for_text("#counts", "7 objects")
    find_element("[aria-controls=cypher]").click()
    find_element("#cypher .primary").click()
    wait_for_text("#cypher .hint", "8 rows")
    Wait(firefox, TIMEOUT_S).until(lambda _: "cypher=MATCH" in firefox.get_url())
    firefox.refresh()
    wait_for_text("#cypher .hint", "8 rows")
    wait_for_text("#card dd", "kitchen")
