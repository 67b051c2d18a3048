"""Tiny random parents of each family, saved as the hub holds them."""

import io
import json

import sentencepiece
import torch
import transformers

from tests.text.preparing import PAIRS

BART = {
    **dict.fromkeys(["encoder_layers", "decoder_layers"], 1),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], 2),
    **dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim"], 16),
    **{"scale_embedding": True, "max_position_embeddings": 300, "init_std": 0.3},
}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
LATER_T5 = T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
FAMILIES = {  # the classes of the model and of the tokeniser, and the model's shape
    "nllb": ("M2M100", "Nllb", BART),
    "m2m100": ("M2M100", "M2M100", BART),
    "m2m100-listed": ("M2M100", "M2M100", BART),  # its files list the languages' tags
    "mbart": ("MBart", "MBart", BART),
    "mbart50": ("MBart", "MBart50", BART),
    "marian": ("Marian", "Marian", BART),
    "marian-multi": ("Marian", "Marian", BART),
    "t5": ("T5", "T5", T5),
    "mt5": ("MT5", "T5", LATER_T5),
    "byt5": ("T5", "ByT5", LATER_T5),
    "madlad": ("T5", "T5", LATER_T5),  # it starts from <unk>, and pads with <s>
}


def write_parent(family, folder):
    """It knows German and English, as far as its tokeniser goes."""
    model_name, tokenizer_name, shape = FAMILIES[family]
    folder.mkdir()
    tokenizer = _tokenizer(family, getattr(transformers, f"{tokenizer_name}Tokenizer"), folder)
    start = 2 if model_name in ("M2M100", "MBart") else tokenizer.pad_token_id
    config = getattr(transformers, f"{model_name}Config")(
        **shape,
        vocab_size=len(tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})),
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
        decoder_start_token_id=tokenizer.unk_token_id if family == "madlad" else start,
    )
    torch.manual_seed(1)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    if shape is LATER_T5:
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) / 2)
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_()
    if model_name == "Marian":
        model.get_input_embeddings().weight.data[start] = 0
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    # Older releases of the library wrote the search's settings here too.
    older = json.loads((folder / "config.json").read_text()) | {"num_beams": 4, "max_length": 9}
    (folder / "config.json").write_text(json.dumps(older))
    return folder


def _tokenizer(family, kind, folder):
    both = [line for pair in PAIRS for line in pair]
    if family == "byt5":
        return kind()
    if family in ("t5", "mt5"):
        _learn(both, folder / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
        return kind.from_pretrained(folder)
    if family == "madlad":
        _learn(both, folder / "spiece.model", user_defined_symbols=["<2fr>", "<2en>"])
        return kind.from_pretrained(folder, pad_token="<s>", extra_ids=0)
    if family.startswith("marian"):
        files = folder / "source.spm", folder / "target.spm"
        pieces = [p for side in (0, 1) for p in _learn(both[side::2], files[side])[3:]]
        tags = [">>fra<<", ">>eng<<"] * (family == "marian-multi")
        vocabulary = _vocabulary(["</s>", "<unk>", *tags, *pieces, "<pad>"], folder)
        return kind(*map(str, files), vocabulary)
    file = folder / "sentencepiece.bpe.model"
    pieces = _learn(both, file, model_type="unigram" if "mbart" in family else "bpe")
    if family.startswith("m2m100"):
        vocabulary = _vocabulary(["<s>", "<pad>", "</s>", "<unk>", *pieces[3:]], folder)
        tokenizer = kind(vocabulary, str(file))
        if family == "m2m100-listed":
            tokenizer.add_special_tokens({"extra_special_tokens": list(tokenizer.lang_token_to_id)})
        return tokenizer
    if family == "nllb":
        return kind.from_pretrained(folder, extra_special_tokens=["deu_Latn", "eng_Latn"])
    return kind.from_pretrained(folder)


def _learn(lines, file, **options):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=(model := io.BytesIO()),
        vocab_size=90,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="nfkc",
        num_threads=1,
        minloglevel=2,
        **options,
    )
    file.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(str(file))
    return [processor.id_to_piece(index) for index in range(len(processor))]


def _vocabulary(pieces, folder):
    numbers = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    (folder / "vocab.json").write_text(json.dumps(numbers))
    return str(folder / "vocab.json")
