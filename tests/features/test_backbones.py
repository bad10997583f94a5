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


def test_the_users_own_settings_of_cudnn_come_back():
    import torch

    from spanbox.features.backbones import exact_convolutions

    cudnn = torch.backends.cudnn
    with pytest.raises(KeyboardInterrupt), exact_convolutions(torch.device("cuda")):
        assert (cudnn.conv.fp32_precision, cudnn.deterministic) == ("ieee", True)
        raise KeyboardInterrupt
    assert (cudnn.conv.fp32_precision, cudnn.deterministic, cudnn.allow_tf32) == ("tf32", False, True)
