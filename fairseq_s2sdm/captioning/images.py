"""From an image to its regions: a photo through a backbone, or features that a user already has."""

import base64
import dataclasses
import hashlib
import io
import json
import logging
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

from fairseq_s2sdm.files import read_json, write_json
from s2sdm.errors import UserError

# Listed, because Pillow would hand an EPS file to Ghostscript to run.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm"),
    *(".heic", ".heif", ".avif"),  # so that they are named as unreadable, and not passed over
)
THUMBNAIL = (320, 320)

ARRAY_SUFFIXES = (".npz", ".npy")
FEWEST_CHANNELS = 64  # no grid has this many rows
MOST_NUMBERS = 2**25  # a 14×14 grid of width 2,048 has 401,408

HIDDEN_FOLDER = "folder:"  # no name on the hub has a colon
SMALLEST_IMAGE, LARGEST_IMAGE = 32, 2048
IDLE_WEIGHT = re.compile(r"^(pooler|layernorm)\.|num_batches_tracked")  # not on the way to the map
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


@dataclass(frozen=True)
class FeatureSettings:
    """What a new photo must go through to give the same kind of features."""

    width: int
    backbone: str | None = None  # imported features have none
    image_size: int | None = None
    grid: int | None = None

    def __str__(self) -> str:
        if self.backbone is None:
            return f"imported features of width {self.width}"
        return f"--backbone {self.backbone} --image-size {self.image_size} --grid {self.grid}"

    def without_path(self) -> "FeatureSettings":
        """With a hash in place of a backbone's folder, which still tells two of them apart."""
        if self.backbone is None or not Path(self.backbone).is_absolute():
            return self
        digest = hashlib.sha256(os.fsencode(self.backbone)).hexdigest()
        return dataclasses.replace(self, backbone=f"{HIDDEN_FOLDER}{digest:.16}")


def open_photo(path: Path) -> Image.Image:
    """Upright and in RGB, with white behind what is transparent."""
    try:
        with Image.open(path, formats=FORMATS) as opened:
            photo = ImageOps.exif_transpose(opened)
        if photo.mode == "F" or (photo.mode == "I" and opened.format == "TIFF"):
            raise ValueError("it has 32 bits a pixel, which do not say what is white")
        if photo.mode.startswith("I"):  # Pillow clips 16-bit grey at 255
            photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
        white = Image.new("RGBA", photo.size, "white")
        return Image.alpha_composite(white, photo.convert("RGBA")).convert("RGB")
    except Image.UnidentifiedImageError:
        raise UserError(f"{path} is not an image in one of {', '.join(FORMATS)}") from None
    except Exception as error:  # a cut or foreign file fails anywhere in Pillow
        raise UserError(f"{path} cannot be read: {error}") from None


def thumbnail_uri(path: Path) -> str:
    (photo := open_photo(path)).thumbnail(THUMBNAIL)
    photo.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


def read_regions(path: Path, width: int | None = None) -> np.ndarray:
    """A grid, boxes or one vector, with the channels last, as (regions, width)."""
    try:
        array = _load_array(path)
    except (UserError, PermissionError):
        raise
    except Exception as error:  # a cut or foreign file fails anywhere in zipfile or numpy
        raise UserError(f"{path} is not a whole NumPy file of numbers ({error})") from None
    if array.dtype.kind not in "fiu" or array.ndim == 0 or not 0 < array.size <= MOST_NUMBERS:
        raise UserError(
            f"{path} holds {array.dtype} of shape {array.shape}, and must hold from 1 to "
            f"{MOST_NUMBERS:,} numbers"
        )
    while array.ndim > 3 and len(array) == 1:
        array = array[0]
    if array.ndim > 3 or (array.ndim == 3 and len(array) >= max(FEWEST_CHANNELS, *array.shape)):
        raise UserError(f"{path} has shape {array.shape}: save one image, with the channels last")
    if width not in (None, array.shape[-1]):
        raise UserError(f"{path} has features of width {array.shape[-1]}, and not {width}")
    return checked(np.array(array).reshape(-1, array.shape[-1]), path)


def checked(regions: np.ndarray, path: Path) -> np.ndarray:
    if not np.abs(regions).max() <= np.finfo(np.float16).max:
        raise UserError(f"{path} gives features that are not finite in half precision")
    return regions


def _load_array(path: Path) -> np.ndarray:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return loaded
    with loaded:
        if "feat" not in loaded.files and len(loaded.files) != 1:
            raise UserError(f"{path} holds {', '.join(loaded.files)}, and no array named feat")
        if any(member.file_size > 9 * MOST_NUMBERS for member in loaded.zip.infolist()):
            raise UserError(f"{path} is over the limit of {MOST_NUMBERS:,} numbers")
        return loaded["feat" if "feat" in loaded.files else loaded.files[0]]


class Backbone:
    def __init__(self, name: str, image_size: int, grid: int | None, *, bf16: bool = False) -> None:
        """Without a `grid`, the network's own is kept."""
        if not SMALLEST_IMAGE <= image_size <= LARGEST_IMAGE:
            raise UserError(f"--image-size must be from {SMALLEST_IMAGE} to {LARGEST_IMAGE}")
        network, self.mean, self.deviation = _load_network(name)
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
        self.settings = FeatureSettings(blank.size(1), _lasting_name(name), image_size, grid)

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


def _lasting_name(name: str) -> str:
    """A folder must be found again from another working directory."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def copy_backbone(source: Path, out: Path) -> None:
    """Only what loading it reads, and without the path that its settings may record."""
    out.mkdir()
    for file in source.glob("*.safetensors*"):
        shutil.copyfile(file, out / file.name)
    for name in ("config.json", "preprocessor_config.json", "processor_config.json"):
        if (source / name).is_file():
            (settings := read_json(source / name)).pop("_name_or_path", None)
            write_json(out / name, settings)


def _load_network(name: str) -> tuple[Any, Sequence[float], Sequence[float]]:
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
            return _load_timm_resnet(name)
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        network, loaded = transformers.AutoModel.from_pretrained(
            name, trust_remote_code=False, use_safetensors=True, output_loading_info=True
        )
        # transformers would draw them at random, and anew at each loading.
        if missing := sorted(key for key in loaded["missing_keys"] if not IDLE_WEIGHT.search(key)):
            raise ValueError(f"it lacks {len(missing)} of its weights, such as {missing[0]}")
        return network, processor.image_mean, processor.image_std
    except Exception as error:  # the hub, its client and each model raise their own kinds
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"--backbone {name} cannot be loaded: {cause:.300}") from None


def _load_timm_resnet(name: str) -> tuple[Any, Sequence[float], Sequence[float]]:
    """As the ResNet of transformers, which is the same network under other names.

    timm cannot be imported without torchvision, and installing that replaces the user's torch.
    """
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
