import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from inputs import needs, notes_of, photo, write
from PIL import Image

import spanbox
from spanbox.boost.forest import Forest
from spanbox.core.thresholds import Thresholds
from spanbox.detectors.cascade.c_source import c_source
from spanbox.detectors.cascade.model import CascadeDetector
from spanbox.detectors.cascade.sliding_window import Cascade, Window

pytestmark = needs("gcc")
GCC = ["gcc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
SANITISERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
NAMES = ('a"*/ ??/ %s', "ç\\")
THRESHOLDS = {NAMES[0]: 0.6}


def random_detector(colour):
    random, cascades = np.random.default_rng(1), []
    for window in (Window(9, 14, 0.1, 0.7, 1e6, 3.0), Window(11, 6, 0.0, 1.5, 4.0, 2.0)):
        pixels = random.integers(0, window.width * window.height * (3 if colour else 1), (2, 6, 7))
        nodes = np.dstack([*pixels, random.integers(-40, 40, (6, 7))]).astype(np.int32)
        leaves = random.normal(0, 1, (6, 8, 1)).astype(np.float32).astype(np.float64)
        cascades.append(Cascade(window, Forest(nodes, leaves), np.linspace(-1, 2, 6)))
    return CascadeDetector(NAMES, colour, tuple(cascades))


@pytest.fixture(scope="module", params=[False, True], ids=["grey", "colour"])
def exported(request, tmp_path_factory):
    """A detector, and its example program."""
    detector, folder = random_detector(request.param), tmp_path_factory.mktemp("c")
    (folder / "m.c").write_bytes(c_source(replace(detector, thresholds=Thresholds({"*": 0} | THRESHOLDS)), "signs"))
    subprocess.run([*GCC, *SANITISERS, "-DSIGNS_MAIN", "m.c", "-o", "detect"], cwd=folder, check=True)
    return detector, folder / "detect"


def printed(program, picture, *arguments):
    picture.save("picture.pnm", "PPM")
    lines = subprocess.check_output([program, "picture.pnm", *map(str, arguments)]).decode().splitlines()
    rows = [line.split(" ", 5) for line in lines]
    return np.array([[*row[:5], NAMES.index(row[5])] for row in rows], float).reshape(-1, 6)


def assert_same(rows, found):
    """A pixel of the pyramid may round the other way, which changes a box here and there."""
    expected = np.column_stack([found.corners, found.score, found.label])
    close = (np.abs(rows[:, None] - expected) <= [0.05, 0.05, 0.05, 0.05, 0.002, 0]).all(2)
    assert close.any(0).sum() >= 0.95 * max(len(rows), len(expected))
    assert (np.diff(rows[:, 4]) <= 0).all()


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("size", [(128, 96), (131, 77), (7, 10), (1, 1), (300, 2), (1, 300), (17, 201)])
def test_the_program_finds_what_spanbox_does(exported, size, mode):
    detector, program = exported
    picture = photo(3, size).convert(mode)
    found = detector.find(picture)
    assert_same(printed(program, picture, 0), found)
    assert len(found) > 20 or min(size) < 50


def test_the_program_uses_the_thresholds_and_a_smallest_size(exported):
    detector, program = exported
    picture = photo(4, (128, 128))
    rows = printed(program, picture, 0)
    kept = rows[(rows[:, 4] >= 0.6) | (rows[:, 5] == 1)]
    assert printed(program, picture).tolist() == kept.tolist() and 0 < len(kept) < len(rows)
    assert_same(printed(program, picture, 0, 16), detector.find(picture, min_size=16))


@pytest.mark.parametrize(
    "data", [b"", b"P5 4 4 255\nabc", b"P5 0 4 255\n", b"P2 1 1 255\n1", b"P6 99999999999 9 255\n"]
)
def test_the_program_refuses_a_bad_file(exported, data):
    Path("bad.pgm").write_bytes(data)
    ran = subprocess.run([exported[1], "bad.pgm"], capture_output=True, text=True)
    assert ran.returncode == 2 and ran.stderr.startswith("bad.pgm: is ")


def test_no_cap_hides_objects_and_no_library_is_needed():
    detector = random_detector(False)
    lenient = replace(detector.cascades[0], thresholds=np.full(6, -20.0))
    detector = replace(detector, classes=NAMES[:1], cascades=(lenient,))
    Path("m.c").write_bytes(c_source(detector, "m"))
    subprocess.run([*GCC, "-O2", "-DM_MAIN", "m.c", "-o", "detect"], check=True)
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (128, 256), np.uint8))
    found = detector.find(picture)  # from more windows than the program first makes room for
    assert_same(printed("./detect", picture), found)
    assert len(found) > 1000
    subprocess.run([*GCC, "-ffreestanding", "-fno-stack-protector", "-c", "m.c"], check=True)
    assert subprocess.check_output(["nm", "--undefined-only", "m.o"]) == b""


CALLER = """
#define M_HEADER
#include "m.c"
#include <stdio.h>
#include <stdlib.h>
enum { W = 61, H = 45 };

/* The memory is just large enough, and misaligned. */
static void report(m_picture picture, m_search search, size_t lacking) {
    size_t size = m_work_size(W, H, &search) - lacking;
    char *work = malloc(size + 1);
    const m_box *boxes;
    long count = m_find(&picture, &search, work + 1, size, &boxes);
    double total = 0;
    for (long i = 0; i < count; i++) total += boxes[i].x1 + 2 * boxes[i].y2 + boxes[i].score;
    printf("%ld %f\\n", count, total);
    free(work);
}

int main(void) {
    static unsigned char rgb[H][W * 3], bgr[H][W * 3 + 5], upturned[H][W * 3];
    for (int y = 0; y < H; y++)
        for (int x = 0; x < W * 3; x++)
            rgb[y][x] = bgr[y][x / 3 * 3 + 2 - x % 3] = upturned[H - 1 - y][x] = (unsigned char)rand();
    m_picture plain = { (unsigned char *)rgb, W, H, W * 3, M_RGB };
    m_search usual = { 0, 0, 0 };
    report(plain, usual, 0);
    report((m_picture){ (unsigned char *)bgr, W, H, W * 3 + 5, M_BGR }, usual, 0);
    report((m_picture){ upturned[H - 1], W, H, -W * 3, M_RGB }, usual, 0);
    report(plain, usual, 1);
    report(plain, (m_search){ 0, 0, 3 }, 0);
    report((m_picture){ plain.pixels, W, H, W, M_RGB }, usual, 0);
    report((m_picture){ plain.pixels, 0, H, W, M_GREY }, usual, 0);
    report(plain, (m_search){ 0, 1, 0 }, 0);
    report(plain, (m_search){ 0.1, 0, 0 }, 0);
    return m_work_size(1 << 24, 1 << 24, NULL) != 0;
}
"""


def test_the_function_takes_any_row_layout_and_reports_what_it_cannot_do():
    Path("m.c").write_bytes(c_source(random_detector(True), "m"))
    subprocess.run([*GCC, *SANITISERS, write("caller.c", CALLER), "m.c", "-o", "caller"], check=True)
    results = subprocess.check_output(["./caller"], text=True).splitlines()
    counts = [int(line.split()[0]) for line in results]
    assert results[0] == results[1] == results[2] and counts[0] > 10
    assert counts[3:] == [-2, -2, -1, -1, -1, -1]


def test_the_prefix_must_be_an_identifier():
    with pytest.raises(spanbox.SpanboxError, match="C identifier"):
        c_source(random_detector(False), "a b")


def test_export_says_which_thresholds_do_not_fit_the_model():
    detector = random_detector(False)
    written = spanbox.export(detector, "m.c", threshold={"misspelt": 0.9, NAMES[1]: None, "*": 0.3})
    assert "not there: 1 (misspelt)" in notes_of(written) and f"nothing is kept: 1 ({NAMES[1]})" in notes_of(written)
    with pytest.raises(spanbox.SpanboxError, match="threshold 50 would keep nothing"):
        spanbox.export(detector, "percent.c", threshold=50)


def test_a_model_of_crops_takes_the_threshold_that_eval_chose_under_the_datas_name():
    detector = CascadeDetector(("object",), False, random_detector(False).cascades[:1])
    spanbox.export(detector, "m.c", threshold={"face": 0.625})
    assert "spanbox_thresholds[spanbox_class_count] = { 0.625 }" in Path("m.c").read_text()
