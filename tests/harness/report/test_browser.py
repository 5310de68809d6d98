"""The pages, in a real browser."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.support.commands import tunebench

SAMPLE = Path(__file__).parents[2] / "samples/run-format-1"
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    tunebench("report", SAMPLE, "--out", folder / "report.html")
    shutil.copytree(SAMPLE, folder / "nights/first")
    tunebench("history", folder / "nights", "--out", folder / "history.html")
    return folder


@pytest.mark.skipif(not BROWSER and not os.environ.get("CI"), reason="needs Chromium on PATH")
@pytest.mark.parametrize("name", ["report", "history"])
@pytest.mark.parametrize("width", [1280, 375])
def test_a_page_opens_offline_without_errors(pages, name, width):
    address, complaints, requests = (pages / f"{name}.html").as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER, args=QUIET).new_page(
            viewport={"width": width, "height": 800}, offline=True
        )
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        drawn = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth > 0)")
        assert len(drawn) >= 2 and all(drawn)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator(".verdict").bounding_box()["y"] < 100
    assert complaints == [] and [url for url in requests if not url.startswith("data:")] == [address]
