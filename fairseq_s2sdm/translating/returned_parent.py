"""`export --to transformers`: a fine-tuned parent goes back to its library, and needs no more."""

import logging
import tempfile
from pathlib import Path
from typing import Any

from fairseq_s2sdm.files import write_json
from fairseq_s2sdm.models.parent_network import take_rows
from fairseq_s2sdm.models.pretrained import PretrainedModel
from fairseq_s2sdm.recipe.values import BEAM
from fairseq_s2sdm.text import parent_tags, parents
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

MARIAN_FILES = ("source.spm", "target.spm", "vocab.json")


def write_transformers(checkpoint: Checkpoint, folder: Path) -> None:
    model, segmenter = checkpoint.model(), checkpoint.data.source_pipeline.segmenter
    if not (isinstance(model, PretrainedModel) and isinstance(segmenter, parents.ParentPieces)):
        raise UserError(
            f"{checkpoint.path} did not come from a Hugging Face parent, so that library has no "
            "model for it. Use --to ctranslate2."
        )
    tokenizer, dictionary = segmenter.tokenizer, checkpoint.data.target_dictionary
    if is_marian := parents.family_of(tokenizer) == "MarianTokenizer":
        tokenizer = _with_padding_last(tokenizer)
    tokens = {i: dictionary.index(symbol) for symbol, i in parents.symbols_of(tokenizer).items()}
    # In the tokeniser's order, and then what only fairseq's dictionary has.
    rows = [tokens.get(i, dictionary.unk()) for i in range(max(tokens) + 1)]
    if not is_marian:
        rows += sorted(set(range(len(dictionary))) - set(rows))
    take_rows(network := model.unwrapped(), rows, tokenizer.pad_token_id)

    start, *tag = (rows.index(row) for row in model.decoder.before)
    marks = {
        "decoder_start_token_id": start,
        "pad_token_id": tokenizer.pad_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    network.config.update(marks)
    network.generation_config = parents.library().GenerationConfig(
        **marks,
        forced_bos_token_id=tag[0] if tag else None,
        suppress_tokens=sorted(
            {rows.index(dictionary.pad()), *(set(range(len(rows))) - set(tokens))}
        ),
        num_beams=BEAM,
        length_penalty=checkpoint.lenpen,
        early_stopping=True,  # as fairseq's search stops, when a beam of hypotheses has ended
        min_length=len(model.decoder.before) + 1,  # fairseq writes no empty translation
        max_length=model.decoder.max_positions(),
    )
    network.save_pretrained(folder)
    source_marks = (dictionary[row] for row in (*model.encoder.before, *model.encoder.after))
    for token in filter(None, map(parent_tags.token_of, source_marks)):
        _set_source_tag(tokenizer, token, is_last=bool(model.encoder.after))
    tokenizer.save_pretrained(folder)


def _with_padding_last(tokenizer: Any) -> Any:
    """Marian itself has no padding, so converters drop the last token and the last row."""
    ids = tokenizer.get_vocab()
    tokens = sorted(ids, key=lambda token: (token == tokenizer.pad_token, ids[token]))
    with tempfile.TemporaryDirectory() as folder:
        source, target, vocabulary = (Path(folder, name) for name in MARIAN_FILES)
        tokenizer.save_pretrained(folder)
        write_json(vocabulary, {token: number for number, token in enumerate(tokens)})
        return type(tokenizer)(
            *map(str, (source, target, vocabulary)),
            source_lang=tokenizer.source_lang,
            target_lang=tokenizer.target_lang,
            model_max_length=tokenizer.model_max_length,
        )


def _set_source_tag(tokenizer: Any, token: str, *, is_last: bool) -> None:
    """So that the tokeniser frames a sentence as training did, where its class allows that."""
    family = parents.family_of(tokenizer)
    language = parent_tags.code_in(token) if family == "M2M100Tokenizer" else token
    if family == "NllbTokenizer":
        tokenizer.legacy_behaviour = tokenizer.init_kwargs["legacy_behaviour"] = is_last
    if not parent_tags.tags_both_sides(tokenizer):
        logger.warning(f'begin each line with "{token} ", which names the target language')
    elif family in ("NllbTokenizer", "MBartTokenizer") or language in tokenizer.lang_code_to_id:
        tokenizer.src_lang = tokenizer.init_kwargs["src_lang"] = language
    else:
        logger.warning(
            f"{family} takes no new source language, so frame each line yourself: "
            f'tokenizer(f"{token}{{line}}</s>", add_special_tokens=False)'
        )
