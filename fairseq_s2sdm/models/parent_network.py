"""A pretrained parent as its library has it: loading it, rebuilding it, and moving its rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_s2sdm.models.embeddings import with_more_rows
from fairseq_s2sdm.text import parent_tags, parents
from fairseq_s2sdm.text.parent_tags import SOURCE, TARGET
from s2sdm.errors import UserError

# A configuration can name code too: an attention kernel on the hub, or a quantiser. So we choose
# the attention, and keep no setting but numbers, switches and these words.
WORDS = ("model_type", "activation_function", "feed_forward_proj", "dense_act_fn")
RUNNING = {"attn_implementation": "sdpa", "dtype": torch.float32, "trust_remote_code": False}
# fairseq's ranks need a gradient for every layer, and R-Drop's two passes the same layers.
NO_LAYERDROP = {"encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0}


def load_network(name: str, dictionary: Dictionary, dropout: float | None) -> tuple[Any, dict]:
    """The parent with a row for each symbol, and the plain settings that `build_network` needs."""
    tokenizer = parents.load_tokenizer(name)
    ids = parents.symbols_of(tokenizer)
    inherited = list(dict.fromkeys([*dictionary.symbols[: dictionary.nspecial], *ids]))
    if dictionary.symbols[: len(inherited)] != inherited:
        raise UserError(
            f"the data's dictionary is not that of {name}. Make the data folder with "
            f"s2sdm prepare --like {name}"
        )
    with parents.loading(name) as transformers:
        saved = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).to_dict()
        network, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
            name,
            config=_config(saved, dropout),
            weights_only=True,
            output_loading_info=True,
            **RUNNING,
        )
        if missing := sorted(report["missing_keys"]):  # the library would draw them at random
            raise ValueError(f"it lacks {len(missing)} of its weights, such as {missing[0]}")
        if max(ids.values()) >= network.config.vocab_size:
            raise ValueError("its tokeniser has more tokens than its model")
        frame = _frame_of(network, tokenizer)
        if strays := {token for part in frame for token in part} - {SOURCE, TARGET, *ids.values()}:
            raise ValueError(f"its decoder starts from {strays.pop()}, which is no token's id")

    size = network.config.vocab_size
    fresh = iter(range(size, size + len(dictionary)))
    rows = [ids[symbol] if symbol in ids else next(fresh) for symbol in dictionary.symbols]
    take_rows(network, rows, dictionary.pad())
    _start_new_tags(network, dictionary, ids)
    return network, _plain(network.config.to_dict()) | {
        "family": parents.family_of(tokenizer),
        "tied": network.lm_head.weight is network.get_input_embeddings().weight,
        "inherited_rows": len(inherited),
        "frame": [[each if each < 0 else rows.index(each) for each in part] for part in frame],
    }


def _frame_of(network: Any, tokenizer: Any) -> list[list[int]]:
    """The parent's ids before a source, after its end mark, and before a target."""
    (source, labels), config = parent_tags.empty_pair(tokenizer), network.config
    if getattr(config, "decoder_start_token_id", None) is None:
        config.decoder_start_token_id = network.generation_config.decoder_start_token_id
    if shift := getattr(network, "prepare_decoder_input_ids_from_labels", None):
        shifted = shift(torch.tensor([labels]))[0].tolist()  # mBART moves its tag to the front
    else:
        shifted = [config.decoder_start_token_id, *labels]
    before_target = shifted[: labels.index(tokenizer.eos_token_id) + 1]
    if TARGET in labels and TARGET not in before_target:  # NLLB's search forces it in any case
        before_target.append(TARGET)
    end = source.index(tokenizer.eos_token_id)
    return [source[:end], source[end + 1 :], before_target]


def build_network(settings: dict, dictionary: Dictionary, dropout: float | None) -> Any:
    """With no download and random weights, for a checkpoint's to replace."""
    if settings["model_type"] not in parents.MODEL_TYPES:
        raise UserError(f"a parent cannot be a {settings['model_type']} model")
    sizes = {"vocab_size": len(dictionary), "decoder_vocab_size": len(dictionary)}
    config = _config(settings | sizes, dropout)
    network = parents.library().AutoModelForSeq2SeqLM.from_config(config, **RUNNING)
    if not settings["tied"]:  # a T5 ties them unless the weights that it loads differ
        network.lm_head.weight = nn.Parameter(network.lm_head.weight.detach().clone())
    return network


def _plain(settings: dict) -> dict:
    return {
        name: value
        for name, value in settings.items()
        if name in WORDS or (isinstance(value, int | float) and not name.startswith("_"))
    }


def _config(settings: dict, dropout: float | None) -> Any:
    own = {k: v for k, v in _plain(settings).items() if k not in ("tied", "inherited_rows")}
    changes = {**NO_LAYERDROP, "dropout": dropout, "dropout_rate": dropout}  # the last is T5's
    own |= {name: value for name, value in changes.items() if name in own and value is not None}
    if not own.get("scale_decoder_outputs", True):  # T5 derives the one from the other
        own["tie_word_embeddings"] = False
    return parents.library().AutoConfig.for_model(**own)


@torch.no_grad()
def take_rows(network: Any, rows: Sequence[int], pad: int) -> None:
    """Token i becomes what token rows[i] was, or a new one if there was none of that number.

    The library's `resize_token_embeddings` cannot reorder, and would tie an untied T5.
    """
    stacks = network.get_encoder(), network.get_decoder()
    embeddings = [network.get_input_embeddings(), *(stack.embed_tokens for stack in stacks)]
    missing = max(0, max(rows) + 1 - network.config.vocab_size)
    for table in {module.weight for module in (*embeddings, network.lm_head)}:
        table.data = with_more_rows(table.data, missing)[rows]
    if hasattr(network, "final_logits_bias"):
        biases = with_more_rows(network.final_logits_bias[0], missing)
        network.final_logits_bias = biases[rows].unsqueeze(0)
    for embedding in embeddings:
        embedding.num_embeddings = len(rows)
        embedding.padding_idx = None if embedding.padding_idx is None else pad
    network.lm_head.out_features = network.config.vocab_size = len(rows)
    network.config.pad_token_id = pad
    if hasattr(network.config, "decoder_vocab_size"):
        network.config.decoder_vocab_size = len(rows)


@torch.no_grad()
def _start_new_tags(network: Any, dictionary: Dictionary, known: dict[str, int]) -> None:
    """A new language's tag starts from the mean of the other tags, and not of all tokens."""
    tags = list(filter(parent_tags.token_of, dictionary.symbols))
    old = [dictionary.index(tag) for tag in tags if tag in known]
    new = [dictionary.index(tag) for tag in tags if tag not in known]
    table = network.get_input_embeddings().weight
    if old:
        table[new] += table[old].mean(dim=0) - table.mean(dim=0)


def kept_in_fp32(network: Any) -> list[nn.Module]:
    """The layers whose outputs are too large for fp16, as the library lists them."""
    names = network._keep_in_fp32_modules or ()
    return [layer for path, layer in network.named_modules() if path.rpartition(".")[2] in names]


def spare_from_autocast(layer: nn.Module) -> None:
    layer.forward = partial(_without_fp16_autocast, layer.forward)


def _without_fp16_autocast(forward: Callable[[Tensor], Tensor], states: Tensor) -> Tensor:
    device = states.device.type
    if not torch.is_autocast_enabled(device) or torch.get_autocast_dtype(device) != torch.float16:
        return forward(states)
    with torch.autocast(device, enabled=False):
        return forward(states)


def hold_padding_row(embedding: nn.Embedding) -> None:
    """`padding_idx` alone would not: the row also learns as one of the output layer's."""

    def forget(table: Any) -> None:
        table.grad[embedding.padding_idx] = 0

    if embedding.weight.requires_grad:
        embedding.weight.register_post_accumulate_grad_hook(forget)


def add_adapters(network: Any, rank: int) -> None:
    """Freezes the network, and gives each linear layer but the output's a low-rank adapter."""
    try:
        import peft
    except ImportError:
        raise UserError('--lora-rank needs peft: pip install "fairseq-s2sdm[pretrained]"') from None
    settings = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    peft.inject_adapter_in_model(settings, network)


def merge_adapters(network: Any) -> None:
    for name, module in list(network.named_modules()):
        if hasattr(module, "lora_A"):
            module.merge()
            network.set_submodule(name, module.get_base_layer())
    network._hf_peft_config_loaded = False
    vars(network).pop("peft_config", None)
