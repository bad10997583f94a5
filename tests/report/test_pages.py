"""The HTML pages, in a real browser."""

import base64
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from inputs import coco, needs, photo, write
from PIL import Image

from spanbox.core.masks import Masks

pytestmark = needs("chromium")
HOSTILE = "<img src=x onerror=document.title=1>$\\frac$"


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        tab, troubles = browser.new_page(), []
        tab.on("pageerror", lambda error: troubles.append(error))
        tab.on("request", lambda request: request.url.endswith(".html") or troubles.append(request.url))
        yield tab
        browser.close()
    assert not troubles


def test_the_scores_page_sorts_and_filters_1048_classes(command, page):
    names = {c: HOSTILE if c == 1 else f"brand {c}" for c in range(1, 1049)}
    boxes = [(c % 4 + 1, c, [c % 50, c % 30, 20, 20]) for c in names]
    truth = coco("t", {f"{n}.jpg": photo(n) for n in range(4)}, boxes, names)
    found = [
        {"image_id": i, "category_id": c, "bbox": box if c % 100 == 0 else [70, 50, 9, 9], "score": 1 / c}
        for i, c, box in boxes
    ]
    command("eval", truth, write("p.json", json.dumps(found)), "--html", "scores.html")
    page.goto(Path("scores.html").absolute().as_uri())
    rows = page.locator("table.sortable tbody tr:visible")
    assert (
        rows.count() == 1048
        and rows.first.locator("td").first.inner_text() == HOSTILE
        and page.title() == "Scores of p.json"
    )
    for _ in range(2):
        page.get_by_role("button", name="AP").first.click()
    assert rows.first.locator("td").all_inner_texts()[:3] == ["brand 100", "1", "1.0"]
    page.get_by_role("searchbox").fill("brand 104")
    assert rows.count() == 10
    assert page.locator(".small-curves figure:visible").count() == 10
    assert page.locator("table.matrix tbody tr").count() == 26
    assert page.locator("figure img").count() == 48
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_span_pages_show_timelines_and_comparisons_a_verdict(shared, command, page):
    files = shared / "thumos14/stpn.truth.json.gz", shared / "thumos14/stpn.pred.json.gz"
    command("eval", *files, "--html", "scores.html")
    page.goto(Path("scores.html").absolute().as_uri())
    assert page.locator("figure.timeline").count() == 48
    command("compare", *files, files[1], "--html", "compare.html", "--resamples", 100)
    page.goto(Path("compare.html").absolute().as_uri())
    assert page.locator(".lead").inner_text().startswith("No clear difference")


def test_dots_lie_on_their_curves_and_the_matrix_has_the_counts(shared, command, page):
    files = shared / "voc2007/truth.tsv.gz", shared / "voc2007/yolov2.pred.tsv.gz"
    counts = command("eval", *files, "--threshold", 0.5, "--recall", 0.5, "--html", "s.html", "--json").json
    page.goto(Path("s.html").absolute().as_uri())
    on_line = page.evaluate("""[...document.querySelectorAll(".plot g g")].map(dot => {
        const {e, f} = dot.transform.baseVal[0].matrix;
        return [...dot.parentNode.querySelector("polyline").points].some(p => Math.hypot(p.x - e, p.y - f) < 0.01);
    })""")
    assert len(on_line) > 100 and all(on_line) and page.locator(".plot .diamond").count() > 40
    cells = page.locator("table.matrix tbody td").all_inner_texts()
    matrix = np.reshape([int(cell or 0) for cell in cells], (21, 21))
    for at, own in enumerate(counts["at_threshold"]["classes"].values()):
        assert (matrix[at, at], matrix[at].sum()) == (own["true_positives"], own["objects"])
        assert matrix[:, at].sum() == own["true_positives"] + own["false_positives"]


def tinted(picture, x, y):
    """The strongest colour at a place of a card: 0 for red, 1 for green, and None for black."""
    colour = picture.getpixel((x, y))
    return colour.index(max(colour)) if max(colour) > 25 else None


def test_a_card_shows_both_masks_in_their_places(command, page):
    upper = {"segmentation": [[200, 100, 300, 100, 200, 200]], "area": 5000}
    truth = coco("t", {"a.png": Image.new("RGB", (400, 300))}, [(1, 1, [200, 100, 100, 100], upper)])
    flags = np.tri(100, dtype=bool)[None, :, ::-1]
    lower = {"size": [300, 400], "counts": Masks.from_pixels(flags, (400, 300), (200, 100)).texts()[0]}
    found = write("p.json", json.dumps([{"image_id": 1, "category_id": 1, "segmentation": lower, "score": 0.9}]))
    command("eval", truth, found, "--html", "scores.html")
    page.goto(Path("scores.html").absolute().as_uri())
    assert page.locator(".lead").inner_text().endswith("protocol coco on masks.")
    source = page.locator("figure img").first.get_attribute("src")
    card = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    assert [tinted(card, at, at) for at in (55, 115, 160)] == [1, 0, None]


@pytest.mark.parametrize(
    ("truth", "found", "iou_type", "method", "title", "figures"),
    [
        ("keypoints/coco4.gt.json", "keypoints/coco4.dt.json", "keypoints", "coco on keypoints", "COCO summary", 10),
        ("lvis/gt.json", "lvis/simulated.dt.json", "segm", "lvis on masks", "LVIS summary", 13),
    ],
)
def test_pages_name_what_was_compared_and_show_its_summary(
    shared, command, page, truth, found, iou_type, method, title, figures
):
    files, options = (shared / truth, shared / found), ("--iou-type", iou_type, "--html")
    command("eval", *files, *options, "scores.html")
    command("compare", *files, files[1], *options, "compare.html", "--resamples", 100)
    for name in ("scores.html", "compare.html"):
        page.goto(Path(name).absolute().as_uri())
        assert f"protocol {method}" in " ".join(page.locator("h1, .lead").all_inner_texts())
        assert page.locator("section", has_text=title).first.locator("td").count() == figures
