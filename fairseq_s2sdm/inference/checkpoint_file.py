"""Finding, loading and copying the file of weights, with one line for whatever is wrong with it."""

import io
import pickle
import re
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_REGISTRY, BaseFairseqModel

from fairseq_s2sdm.captioning.task import pack_backbone
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.inference import inert_pickle
from fairseq_s2sdm.text.settings import FolderSettings

MODEL_FILE = "model.pt"
# Files that only initialise a model. They may be gone, and the weights replace them anyway.
INITIALISERS = {"encoder_embed_path": None, "decoder_embed_path": None}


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


def load_state(file: Path) -> dict[str, Any]:
    """A checkpoint as fairseq loads it, less the optimiser's state."""
    try:
        if torch.__version__ < "2.6":
            torch.load(file, map_location="cpu", pickle_module=inert_pickle, weights_only=False)
        state = checkpoint_utils.load_checkpoint_to_cpu(str(file), INITIALISERS)
    except (PermissionError, MemoryError):
        raise
    except pickle.UnpicklingError as error:
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise UserError(
                f"{file} is not loaded: it holds {named[1]}, which could run code"
            ) from None
        raise UserError(f"{file} is not a fairseq checkpoint, or not a whole one") from None
    except Exception as error:  # a cut or foreign file fails anywhere in torch or fairseq
        cause = f"{type(error).__name__}: {error}".splitlines()[0].partition(". ")[0]
        raise UserError(f"{file} is not a whole fairseq checkpoint ({cause:.150})") from None
    if state.get("cfg") is None or "model" not in state:
        raise UserError(f"{file} is not a fairseq checkpoint: it lacks a model or its settings")
    state.pop("last_optimizer_state", None)
    return state


def build_model(file: Path, state: dict[str, Any], task: Any) -> BaseFairseqModel:
    """On the CPU, and in evaluation mode."""
    config = state["cfg"].model
    name = getattr(config, "_name", None) or getattr(config, "arch", None)
    if name not in ARCH_MODEL_REGISTRY and name not in MODEL_REGISTRY:
        raise UserError(f"{file} needs the plugin that defines --arch {name}")
    model = task.build_model(config, from_checkpoint=True)
    # fairseq upgrades old weights in place, so it gets a copy.
    model.load_state_dict(state["model"].copy(), strict=True, model_cfg=config)
    return model.eval()


def copy_weights(file: Path, folder: Path) -> None:
    """Into a model folder, without the optimiser's state."""
    # Not by `load_state`: fairseq's loader turns the settings into objects that torch refuses.
    state = torch.load(file, map_location="cpu")
    state.pop("last_optimizer_state", None)
    if "features" in state.get("task_state", {}):
        state["task_state"] = pack_backbone(state["task_state"], folder)
    # Through memory, because torch reports a full disk as an error of its own internals.
    torch.save(state, weights := io.BytesIO())
    (folder / MODEL_FILE).write_bytes(weights.getbuffer())


def task_setting(task: Any, key: str) -> Any:
    """A task's config is a Namespace or a DictConfig, and an old one lacks keys."""
    return getattr(task, key) if key in task else None
