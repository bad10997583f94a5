import pytest
from inputs import needs

pytestmark = needs("timm")


@pytest.mark.parametrize(("generation", "bfloat16"), [(7, False), (8, True)])
def test_only_cards_that_have_bfloat16_use_it(generation, bfloat16, monkeypatch):
    from types import SimpleNamespace

    import torch

    from spanbox.features.backbones import mixed_precision

    for name, answer in {
        "is_available": True,
        "current_device": 0,
        "get_device_properties": SimpleNamespace(major=generation),
        "_check_bf16_tensor_supported": True,  # every card can emulate it
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    with mixed_precision(torch.device("cuda")):
        assert torch.is_autocast_enabled("cuda") == bfloat16
    with mixed_precision(torch.device("mps")):
        assert not torch.is_autocast_enabled("cuda") and not torch.is_autocast_enabled("cpu")
