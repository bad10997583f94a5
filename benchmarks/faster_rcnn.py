"""The dense detector's peer on the logos: twenty minutes of torchvision's Faster R-CNN on the same backbone."""

import math
import time

import cv2
import numpy as np
import timm
import torch
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign

import spanbox
from benchmarks.dense import report
from benchmarks.timing import SHARED
from spanbox import Dataset, Regions
from spanbox.features.backbones import DEFAULT_BACKBONE

TRAIN, TEST = SHARED / "logos/train.json", SHARED / "logos/test.json"


class Pyramid(torch.nn.Module):
    out_channels = 128

    def __init__(self):
        super().__init__()
        self.body = timm.create_model(DEFAULT_BACKBONE, pretrained=True, features_only=True, out_indices=(3, 4))
        self.neck = FeaturePyramidNetwork(self.body.feature_info.channels(), self.out_channels)

    def forward(self, pictures):
        return self.neck(dict(zip("01", self.body(pictures), strict=True)))


def tensor(path):
    return torch.from_numpy(cv2.imread(path)[..., ::-1].copy()).permute(2, 0, 1) / 255


def main(minutes=20):
    """With the light settings of torchvision's own 320-pixel MobileNet model, and scale jitter."""
    torch.manual_seed(0)
    train, test, random = spanbox.load(TRAIN), spanbox.load(TEST), np.random.default_rng(0)
    model = FasterRCNN(
        Pyramid(), len(train.classes) + 1, min_size=(160, 192, 224, 256), max_size=352,
        rpn_anchor_generator=AnchorGenerator(((16, 32, 64), (96, 160, 256)), ((0.25, 0.5, 1, 2),) * 2),
        box_roi_pool=MultiScaleRoIAlign(["0", "1"], 7, 2), rpn_post_nms_top_n_train=200, rpn_pre_nms_top_n_train=500,
        rpn_post_nms_top_n_test=150, box_batch_size_per_image=48, box_score_thresh=0.005,
    ).train()  # fmt: skip
    optimiser, start, boxes = (
        torch.optim.AdamW(model.parameters(), weight_decay=0.03, fused=True),
        time.monotonic(),
        train.regions,
    )
    while (done := (time.monotonic() - start) / (minutes * 60)) < 1:
        optimiser.param_groups[0]["lr"] = 5e-4 * min(done / 0.04 + 0.02, (1 + math.cos(math.pi * done)) / 2)
        items = random.choice(len(train.items), 6, replace=False)
        own = [boxes[(boxes.item == item) & (boxes.volume > 0)] for item in items]
        targets = [{"boxes": torch.tensor(r.corners).float(), "labels": torch.tensor(r.label + 1)} for r in own]
        optimiser.zero_grad()
        sum(model([tensor(train.items.path[item]) for item in items], targets).values()).backward()
        optimiser.step()
    with torch.inference_mode():
        outputs = [model.eval()([tensor(path)])[0] for path in test.items.path]
    parts = [
        Regions.from_corners(
            np.full(len(o["scores"]), item), o["labels"].numpy() - 1, o["boxes"].numpy(), score=o["scores"].numpy()
        )
        for item, o in enumerate(outputs)
    ]
    report("Faster R-CNN", test, Dataset(test.items, train.classes, Regions.join(parts)))
