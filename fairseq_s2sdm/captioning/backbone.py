"""A pretrained convolutional network, loaded by its name on the Hugging Face hub or its folder."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from fairseq_s2sdm.captioning.store import FeatureSettings
from fairseq_s2sdm.captioning.timm_resnet import TIMM_RESNET, load_timm_resnet
from fairseq_s2sdm.errors import UserError

SMALLEST_IMAGE, LARGEST_IMAGE = 32, 2048


class Backbone:
    def __init__(self, name: str, image_size: int, grid: int | None, *, bf16: bool = False) -> None:
        """Without a `grid`, the network's own is kept."""
        if not SMALLEST_IMAGE <= image_size <= LARGEST_IMAGE:
            raise UserError(f"--image-size must be from {SMALLEST_IMAGE} to {LARGEST_IMAGE}")
        network, self.mean, self.deviation = _load(name)
        self.image_size = image_size
        self.layout: dict[str, Any] = {
            "device": "cuda" if torch.cuda.is_available() else "cpu",
            "dtype": torch.bfloat16 if bf16 else torch.float32,
            "memory_format": torch.channels_last,
        }
        self.network = network.eval().to(**self.layout)

        blank = self._maps([self.pixels(Image.new("RGB", (1, 1)))])
        if blank.dim() != 4:
            raise UserError(f"--backbone {name} gives no grid. Use a CNN, such as a ResNet.")
        if (grid := grid or blank.size(2)) > blank.size(2):
            raise UserError(
                f"--grid {grid} is finer than the {blank.size(2)} that {name} gives at "
                f"--image-size {image_size}. Raise that, or lower --grid."
            )
        self.grid = grid
        self.settings = FeatureSettings(blank.size(1), lasting_name(name), image_size, grid)

    def pixels(self, photo: Image.Image) -> np.ndarray:
        """Squashed and not cropped, since a caption may speak of the edges."""
        square = photo.resize((self.image_size, self.image_size), Image.Resampling.BICUBIC)
        return ((np.asarray(square) / 255 - self.mean) / self.deviation).astype(np.float32)

    def regions(self, pixels: Sequence[np.ndarray]) -> np.ndarray:
        """As (photos, regions, width), row by row."""
        pooled = torch.nn.functional.adaptive_avg_pool2d(self._maps(pixels).float(), self.grid)
        return pooled.flatten(2).transpose(1, 2).cpu().numpy()

    @torch.inference_mode()
    def _maps(self, pixels: Sequence[np.ndarray]) -> torch.Tensor:
        batch = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2).to(**self.layout)
        return self.network(pixel_values=batch).last_hidden_state


def lasting_name(name: str) -> str:
    """A folder must be found again from another working directory."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def _load(name: str) -> tuple[Any, Sequence[float], Sequence[float]]:
    """The network, and the mean and deviation of each colour that it was trained with."""
    try:
        import transformers
    except ImportError:
        raise UserError(
            'a backbone needs transformers: pip install "fairseq-s2sdm[captioning]"'
        ) from None
    transformers.logging.set_verbosity_error()  # it would list the classifier's unused weights
    transformers.logging.disable_progress_bar()
    for client in ("httpx", "httpx2"):  # under fairseq's logging, they report every request
        logging.getLogger(client).setLevel(logging.WARNING)
    try:
        if TIMM_RESNET.fullmatch(name):
            return load_timm_resnet(name)
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        network = transformers.AutoModel.from_pretrained(
            name, trust_remote_code=False, use_safetensors=True
        )
        return network, processor.image_mean, processor.image_std
    except Exception as error:  # the hub, its client and each model raise their own kinds
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"--backbone {name} cannot be loaded: {cause:.300}") from None
