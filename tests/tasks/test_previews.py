import numpy as np
from inputs import coco, pets
from PIL import Image

import spanbox

AUGMENT = {"steps": [{"step": "copy"}, {"step": "rotate", "degrees": 30}, {"step": "add-originals"}]}


def test_preview_draws_the_boxes(command):
    source = coco("in", {"a.png": Image.new("RGB", (300, 300), "black")}, [(1, 1, [100, 100, 50, 80])])
    command("data", "preview", source, "-o", "sheet.png")
    red = np.argwhere((np.asarray(Image.open("sheet.png")) == (0xE6, 0x19, 0x4B)).all(2)) - 8
    assert red.max(0).tolist() == [179, 149]
    result = spanbox.preview(pets(), "recipe.jpg", recipe=AUGMENT, count=7)
    assert result.summary.startswith("7 images, 7 boxes") and Image.open("recipe.jpg").width > 1500
