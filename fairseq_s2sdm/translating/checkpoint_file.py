"""The file of weights, of a translator or a captioner: finding, loading, building and writing."""

import io
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.dataclass.utils import omegaconf_no_object_check
from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_REGISTRY, BaseFairseqModel
from omegaconf import OmegaConf

from fairseq_s2sdm.captioning.task import pack_backbone
from fairseq_s2sdm.models.embeddings import grown_to_fit
from fairseq_s2sdm.plugin.dictionaries import MODEL_FILE
from fairseq_s2sdm.text.settings import FolderSettings
from fairseq_s2sdm.translating.card import Card
from fairseq_s2sdm.translating.guard import (
    not_whole,
    read_checkpoint,
    with_inert_settings,
    without_paths,
)
from s2sdm.errors import UserError


def weights_file(path: Path | str) -> Path:
    """A checkpoint itself, or the one in a model folder."""
    path = Path(path)
    if path.is_dir():
        FolderSettings.load(path)  # a newer format may keep its weights elsewhere
        if not (path / MODEL_FILE).is_file():
            raise UserError(f"{path} holds no {MODEL_FILE}. Name a model folder or a .pt file.")
        return path / MODEL_FILE
    if not path.is_file():
        raise UserError(f"there is no checkpoint or model folder {path}")
    return path


def weights_files(path: Path | str) -> list[Path]:
    """A checkpoint itself, or every member of a model folder."""
    file = weights_file(path)
    return list(map(weights_file, with_fellows(file))) if Path(path).is_dir() else [file]


def with_fellows(first: Path) -> list[Path]:
    """model.pt, model-2.pt and so on: all that are there, and any more that the card counts."""
    files, counted = [first], Card.find(first).members
    while True:
        file = first.with_stem(f"{first.stem}-{len(files) + 1}")
        if len(files) >= counted and not file.exists():
            return files
        files.append(file)


def load_state(file: Path) -> dict[str, Any]:
    """A checkpoint as fairseq would load it, less the optimiser's state and all paths."""
    return upgraded(file, read_checkpoint(file))


def upgraded(file: Path, saved: dict[str, Any]) -> dict[str, Any]:
    """The rest of fairseq's loader, which we cannot call: it would unpickle the file itself."""
    try:
        state = with_inert_settings(file, saved)
        if state.get("cfg") is not None:
            with omegaconf_no_object_check():
                state["cfg"] = OmegaConf.create(state["cfg"])
            OmegaConf.set_struct(state["cfg"], True)
        state = checkpoint_utils._upgrade_state_dict(state)
    except UserError:
        raise
    except Exception as error:  # a foreign file fails anywhere in fairseq
        raise not_whole(file, error) from None
    state.pop("last_optimizer_state", None)
    return state


def build_model(
    file: Path, state: dict[str, Any], task: Any, *, grown: bool = False
) -> BaseFairseqModel:
    """On the CPU, and in evaluation mode. `grown` says that the task has more symbols."""
    config = state["cfg"].model
    name = getattr(config, "_name", None) or getattr(config, "arch", None)
    if name not in ARCH_MODEL_REGISTRY and name not in MODEL_REGISTRY:
        raise UserError(f"{file} needs the plugin that defines --arch {name}")
    try:
        model = task.build_model(config, from_checkpoint=True)
    except (UserError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        raise UserError(f"fairseq cannot build the {name} of {file} ({cause:.150})") from None
    # fairseq upgrades old weights in place, so it gets a copy.
    weights = grown_to_fit(state["model"], model) if grown else state["model"].copy()
    model.load_state_dict(weights, strict=True, model_cfg=config)
    return model.eval()


def write_checkpoint(state: dict[str, Any], file: Path) -> None:
    """`state` is as `read_checkpoint` gives it."""
    # Through memory, because torch reports a full disk as an error of its own internals.
    torch.save(state, weights := io.BytesIO())
    draft = file.with_name(f"{file.name}.tmp")
    try:
        draft.write_bytes(weights.getbuffer())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def write_shareable(saved: dict[str, Any], file: Path) -> None:
    """Into a model folder, without the optimiser's state and without local paths."""
    state = without_paths(saved)
    state.pop("last_optimizer_state", None)
    if "features" in state.get("task_state", {}):
        state["task_state"] = pack_backbone(state["task_state"], file.parent)
    write_checkpoint(state, file)


def copy_weights(file: Path, folder: Path) -> None:
    write_shareable(read_checkpoint(file), folder / MODEL_FILE)


def task_setting(task: Any, key: str) -> Any:
    """A task's config is a Namespace or a DictConfig, and an old one lacks keys."""
    return getattr(task, key) if key in task else None
