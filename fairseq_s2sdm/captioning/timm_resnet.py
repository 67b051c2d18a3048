"""timm's plain ResNets, run as those of transformers, which are the same networks.

timm itself needs torchvision, and installing that replaces a torch that it was not built for.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

TIMM_RESNET = re.compile(r"timm/resnet(18|34|50|101|152)\.\w+")
DEPTHS = {
    18: [2, 2, 2, 2],
    34: [3, 4, 6, 3],
    50: [3, 4, 6, 3],
    101: [3, 4, 23, 3],
    152: [3, 8, 36, 3],
}
RENAMED = {
    r"^conv1": "embedder.embedder.convolution",
    r"^bn1": "embedder.embedder.normalization",
    r"^layer(\d)": "encoder.stages.{}.layers",
    r"\.conv(\d)": ".layer.{}.convolution",
    r"\.bn(\d)": ".layer.{}.normalization",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
}


def load_timm_resnet(name: str) -> tuple[Any, Sequence[float], Sequence[float]]:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from transformers import ResNetConfig, ResNetModel

    layers = int(TIMM_RESNET.findall(name)[0])
    kind, growth = ("basic", 1) if layers < 50 else ("bottleneck", 4)
    widths = [growth * width for width in (64, 128, 256, 512)]
    shape: dict[str, Any] = {"depths": DEPTHS[layers], "hidden_sizes": widths, "layer_type": kind}
    network = ResNetModel(ResNetConfig(**shape))
    weights = load_file(hf_hub_download(name, "model.safetensors"))
    network.load_state_dict({_renamed(k): v for k, v in weights.items() if not k.startswith("fc.")})
    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text(encoding="utf-8"))
    return network, config["pretrained_cfg"]["mean"], config["pretrained_cfg"]["std"]


def _renamed(key: str) -> str:
    for pattern, form in RENAMED.items():
        if found := re.search(pattern, key):
            from_zero = (int(number) - 1 for number in found.groups())
            key = key.replace(found[0], form.format(*from_zero), 1)
    return key
