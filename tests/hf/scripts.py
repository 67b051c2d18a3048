"""A user's script in small. It needs no fairseq, and runs alone or under torchrun:

python scripts.py OUT
"""

import random
import sys
from pathlib import Path

import tokenizers
import torch
import transformers

from s2sdm import Settings
from s2sdm.hf import MatchingTrainer

SYLLABLES = ["ba", "ko", "mi", "ru"]
TAGS = ["deu_Latn", "eng_Latn", "fra_Latn"]
WORDS = [f"▁{language}{letter}" for language in ("de", "en", "fr") for letter in ("", *"abcdefgh")]
# In fairseq's order, so that its dictionary has the same ids.
SYMBOLS = ["<s>", "<pad>", "</s>", "<unk>", *WORDS, *"abcdefgh", *SYLLABLES]
SYMBOLS += [*(f"▁{each.title()}" for each in SYLLABLES), "▁into", "▁English", "▁French", ":", *TAGS]
LAYERS = {
    **dict.fromkeys(["encoder_layers", "decoder_layers"], 1),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], 2),
    **dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim"], 16),
    **{"max_position_embeddings": 64, "init_std": 0.3},
}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
STRONG = Settings(strength=1)


def tokenizer():
    vocabulary = {symbol: index for index, symbol in enumerate(SYMBOLS)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    marks = {f"{name}_token": SYMBOLS[n] for n, name in enumerate(("bos", "pad", "eos", "unk"))}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, extra_special_tokens=TAGS, **marks
    )


def pairs(count=48, target="en", seed=1):
    """Word for word, with some words in two pieces, and in half of them a name."""
    rng, found = random.Random(seed), []
    for _ in range(count):
        letters = rng.choices("abcdefgh", k=rng.randint(2, 6))
        name = [f"▁{rng.choice(SYLLABLES).title()} {rng.choice(SYLLABLES)}"] * rng.randint(0, 1)
        sides = (
            [f"▁{language}{' ' * (rng.random() < 0.2)}{letter}" for letter in letters] + name
            for language in ("de", target)
        )
        found.append(tuple(map(" ".join, sides)))
    return found


def rows_of(texts, source="{} </s>", target="{} </s>"):
    def ids(line):
        return list(map(SYMBOLS.index, line.split()))

    return [{"input_ids": ids(source.format(s)), "labels": ids(target.format(t))} for s, t in texts]


def model_of(family="T5", dropout=0.1, **more):
    torch.manual_seed(1)
    shape = T5 | {"dropout_rate": dropout} if "T5" in family else LAYERS | {"dropout": dropout}
    marks = {"pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(SYMBOLS), **shape | marks | more
    )
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_()
    return model


def trainer_of(out, model=None, rows=None, matching=STRONG, **options):
    """Without `matching` it is the library's own."""
    model = model_of() if model is None else model
    options = {
        **{"max_steps": 4, "per_device_train_batch_size": 8, "optim": "sgd", "learning_rate": 0.1},
        **{"logging_steps": 1, "save_strategy": "no", "report_to": [], "disable_tqdm": True},
        **{"use_cpu": True, "max_grad_norm": 0, **options},
    }
    kind, more = (MatchingTrainer, {"matching": matching})
    if matching is None:
        kind, more = transformers.Seq2SeqTrainer, {}
    return kind(
        model,
        transformers.Seq2SeqTrainingArguments(str(out), **options),
        data_collator=transformers.DataCollatorForSeq2Seq(tokenizer(), model=model),
        train_dataset=rows_of(pairs()) if rows is None else rows,
        **more,
    )


def trained(*arguments, **options):
    trainer = trainer_of(*arguments, **options)
    trainer.train()
    return trainer


def main(out):
    """Saves how this rank's runs end."""
    ends = {}
    for name, matching in (("library", None), ("off", "off"), ("matching", STRONG)):
        trainer = trained(out, matching=matching, gradient_accumulation_steps=2)
        ends[name] = trainer.model.state_dict()
    ends["table"] = trainer.matcher.source.augmenter.preferences.detach()
    ends["log"] = trainer.state.log_history[0]
    ends["fairseq"] = [name for name in sys.modules if name.partition(".")[0] == "fairseq"]
    torch.save(ends, Path(out, f"{trainer.args.process_index}.pt"))


if __name__ == "__main__":
    main(sys.argv[1])
