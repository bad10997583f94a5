"""The review page, in a real browser."""

import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from audited import scene, spoilt
from inputs import needs, notes_of, read_json
from PIL import Image, ImageDraw

import spanbox
from spanbox.core.arrays import objects

pytestmark = needs("chromium")
HOSTILE = "</script><img src=x onerror=document.title=1><!--{{7}}"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
        yield (started := playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet))
        started.close()


@pytest.fixture
def page(browser):
    tab, troubles = browser.new_page(), []
    tab.on("pageerror", lambda error: troubles.append(error))
    tab.on("request", lambda request: request.url.endswith(".html") or troubles.append(request.url))
    yield tab
    tab.close()
    assert not troubles


def visit(page, name):
    page.goto(Path(name).absolute().as_uri())


def tally(page):
    return page.get_by_role("status").inner_text()


def with_pictures(truth):
    """Black, with a white patch on each object."""
    paths = [f"{item}.png" for item in range(len(truth.items))]
    for item, path in enumerate(paths):
        pen = ImageDraw.Draw(picture := Image.new("RGB", (400, 300)))
        for corners in truth.regions.corners[truth.regions.item == item]:
            pen.rectangle(corners.tolist(), "white")
        picture.save(path)
    return replace(truth, items=replace(truth.items, path=objects(paths), name=objects(HOSTILE + p for p in paths)))


def test_a_review_is_saved_and_applied_and_hostile_names_stay_text(page):
    sound, detections = scene(20)
    sound = replace(with_pictures(sound), classes=(HOSTILE, "b", "c"))
    truth, detections = spoilt(sound), replace(detections, items=sound.items, classes=sound.classes)
    result = spanbox.audit(truth, detections, html="review.html", min_chance=0.001)
    visit(page, "review.html")
    assert result.records()[0]["image"] in page.locator("#place").inner_text() and page.title() == "Review"

    for key in "aaaaraaUu":
        page.keyboard.press(key)
    page.reload()
    assert tally(page) == f"4 accepted, 1 rejected, {len(result) - 5} undecided"
    assert page.locator("#place").inner_text().startswith("6 of")
    for key in "uar":
        page.keyboard.press(key)
    page.get_by_label("Decision").select_option("accept")
    assert page.locator("#list li").count() == 5
    page.locator("#kind").select_option("on nothing")
    page.locator("#class").select_option("0")
    assert page.locator("#question").inner_text() == f"On nothing: remove this {HOSTILE}?"
    assert page.locator("#list li").count() == 1 and not page.locator("img").count()

    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    download.value.save_as("decisions.json")
    assert [row["decision"] for row in read_json("decisions.json")["decisions"]] == ["accept"] * 5 + ["reject"]
    assert len(spanbox.data.fix(truth, "fixed", "decisions.json", to="coco").changes) == 5
    fixed = spanbox.load("fixed")
    objects_seen = replace(sound, items=fixed.items, regions=replace(sound.regions, score=np.ones(60)))
    assert len(fixed) == 60 and spanbox.evaluate(fixed, objects_seen, iou=0.8).map == 1

    spanbox.audit(truth, detections, html="review.html", min_chance=0.0001, force=True)
    page.reload()
    assert tally(page).startswith("0 accepted, 0 rejected")


def test_the_suggestion_is_drawn_on_its_object_and_a_lost_picture_is_noted(page):
    sound, detections = scene(20, noise=0)
    sound = with_pictures(sound)
    Path("3.png").unlink()
    result = spanbox.audit(spoilt(sound), replace(detections, items=sound.items), html="review.html")
    assert "missing, damaged or not of their stated size: 1" in notes_of(result)
    visit(page, "review.html")
    page.locator("#kind").select_option("badly placed")
    x, y, width, height = (
        page.locator("#suggested .suggested rect").last.bounding_box()[key] for key in ("x", "y", "width", "height")
    )
    page.keyboard.press("h")
    shot = Image.open(io.BytesIO(page.screenshot())).convert("L")
    across = [shot.getpixel((x + offset, y + height / 2)) > 128 for offset in (-10, 10, width - 10, width + 10)]
    assert across == [False, True, True, False]


def test_5000_spans_are_on_timelines_and_only_those_in_sight_are_drawn(page):
    truth, detections = scene(1700, axes=1)
    result = spanbox.audit(spoilt(truth), detections, html="review.html", min_chance=0)
    visit(page, "review.html")
    assert len(result) > 5000 and page.evaluate("document.querySelectorAll('*').length") < 300
    page.locator("#kind").select_option("badly placed")
    label, suggested = (page.locator(f"#{side} .{side} rect").last.bounding_box() for side in ("now", "suggested"))
    assert (label["x"] - suggested["x"]) / label["width"] == pytest.approx(0.45, abs=0.08)
    page.locator("#kind").select_option("")
    page.evaluate("document.querySelector('nav').scrollTop = 1e9")
    page.wait_for_function("() => document.querySelector('#list li').offsetTop > 1e5")
    page.locator("#list li").last.click()
    assert page.locator("#place").inner_text().startswith(f"{len(result)} of {len(result)}")


def test_a_page_without_suspects_says_so(page):
    spanbox.audit(*scene(9), html="review.html", min_chance=1)
    visit(page, "review.html")
    page.keyboard.press("a")
    assert page.locator("#empty").is_visible() and tally(page) == "0 accepted, 0 rejected, 0 undecided"
