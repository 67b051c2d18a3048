"""Tiny corpora, and fairseq's trainer run on them inside the test's own process."""

import random

import torch
from fairseq import checkpoint_utils, options, tasks
from fairseq.data import Dictionary
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.logging import metrics
from fairseq.trainer import Trainer
from fairseq_cli import train as fairseq_train

from fairseq_s2sdm.text.binarized import binarize
from fairseq_s2sdm.training.flags import as_words, flags_in, without
from fairseq_s2sdm.training.idle import Idleness

TINY = "--encoder-embed-dim 16 --decoder-embed-dim 16"
LAYERS = (
    f"{TINY} --encoder-layers 1 --decoder-layers 1 --encoder-ffn-embed-dim 32 "
    "--decoder-ffn-embed-dim 32 --encoder-attention-heads 2 --decoder-attention-heads 2"
)
ARCHITECTURES = {
    "transformer": LAYERS,
    "lstm": f"{TINY} --encoder-hidden-size 16 --decoder-hidden-size 16 --decoder-out-embed-dim 16",
    "fconv": f"{TINY} --encoder-layers [(16,3)]*2 --decoder-layers [(16,3)]*2",
    "lightconv": f"{LAYERS} --encoder-kernel-size-list [3] --decoder-kernel-size-list [3] "
    "--encoder-conv-type lightweight --decoder-conv-type lightweight",
    "attention_gru": f"{TINY} --encoder-hidden-size 16 --decoder-hidden-size 16",
    "sutskever_lstm": f"{TINY} --hidden-size 16 --layers 2",
}
WEIGHT_GAINS = {"lstm": 11, "sutskever_lstm": 16, "attention_gru": 2, "fconv": 1.3}
CAPTIONER = "--task s2sdm_captioning --decoder-embed-dim 16 --decoder-hidden-size 24"
MLE = "--criterion label_smoothed_cross_entropy"
DM = "--criterion distribution_matching"
NARROW = f"{DM} --dm-augmenter-width 8"
PARALLEL = f"{NARROW} --dm-source-augmenter parallel --dm-target-augmenter parallel"  # they warm up
MULTILINGUAL = "--task translation_multi_simple_epoch --lang-pairs de-en --langs de,en"


def words_of(*languages):
    """All that `word_for_word` can write, as one dictionary for several folders."""
    return [f"{language}{number}" for language in languages for number in range(13)]


def live(flags, images=False):
    """Without those that are idle, where one set of flags serves several kinds of augmenter."""
    given = flags_in(flags)
    return " ".join(as_words(without(given, Idleness(images).of(given))))


def augmenters(source, target=None):
    """These two alone: no swaps, synonyms or agreement."""
    target = target or source
    return live(
        f"{NARROW} --dm-preset off --dm-source-augmenter {source} --dm-target-augmenter {target} "
        f"--dm-source-samples {1 + (source != 'none')} --dm-target-samples {1 + (target == 'rnn')} "
        "--dm-source-edit-rate 0.05 --dm-target-edit-rate 0.1"
    )


def heed_input(model, arch):
    """Some tiny models start all but deaf, so that a loss on the wrong input would look right."""
    for parameter in model.parameters():
        parameter.detach().mul_(WEIGHT_GAINS.get(arch, 1))
    return model


def dictionary_of(words):
    dictionary = Dictionary()
    for word in words:
        dictionary.add_symbol(word)
    return dictionary


def write_folder(folder, pairs, source="de", target="en", words=None):
    """A folder like `fairseq-preprocess`'s. `words` gives both sides that dictionary."""
    folder.mkdir(parents=True, exist_ok=True)
    for language, lines in zip((source, target), zip(*pairs, strict=True), strict=True):
        own_words = sorted({word for line in lines for word in line.split()})
        dictionary = dictionary_of(words or own_words)
        dictionary.save(str(folder / f"dict.{language}.txt"))
        for split, kept in (("train", lines), ("valid", lines[:12])):
            binarize(kept, dictionary, folder / f"{split}.{source}-{target}.{language}")
    return folder


def word_for_word(count, source="de", target="en", words=12, seed=1):
    """Pairs in which `de3` becomes `en3`, and the target has one word more."""
    rng = random.Random(seed)
    numbers = [[rng.randrange(words) for _ in range(rng.randint(2, 8))] for _ in range(count)]
    return [
        (" ".join(f"{source}{n}" for n in row), " ".join(f"{target}{n}" for n in [*row, words]))
        for row in numbers
    ]


def with_two_spellings(count):
    """As `word_for_word`, but each word is in capitals half of the time."""
    rng = random.Random(2)

    def spelt(line):
        return " ".join(rng.choice([word, word.upper()]) for word in line.split())

    return [(spelt(source), spelt(target)) for source, target in word_for_word(count)]


def in_subwords(pairs):
    """With sentencepiece's marks, and a fifth of the words in two pieces, so `lexical` has cuts."""
    rng = random.Random(3)

    def split(line):
        return " ".join(f"▁{w[:2]}{' ' * (rng.random() < 0.2)}{w[2:]}" for w in line.split())

    return [(split(source), split(target)) for source, target in pairs]


def command_line(data, flags, arch="transformer"):
    shape = ARCHITECTURES.get(arch.removesuffix("_small"), LAYERS)
    if arch.startswith(("att2in", "soft_attention")):
        shape = f"{CAPTIONER} --attention-size 8"
    elif arch.startswith("show_and_tell"):
        shape = CAPTIONER
    elif arch == "pretrained":
        shape = ""
    common = "--optimizer adam --lr 0.01 --batch-size 8 --num-workers 0 --cpu"
    return [str(data), "--arch", arch, *f"{shape} {common} --log-format json {flags}".split()]


def configure(data, flags, arch="transformer"):
    parser = options.get_training_parser()
    arguments = options.parse_args_and_arch(parser, command_line(data, flags, arch))
    return convert_namespace_to_omegaconf(arguments)


def start_training(data, flags, arch="transformer"):
    """A trainer just before its first update, and the batches of its first epoch."""
    metrics.reset()
    cfg = configure(data, flags, arch)
    torch.manual_seed(cfg.common.seed)
    task = tasks.setup_task(cfg.task)
    trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
    batches = list(trainer.get_train_iterator(1).next_epoch_itr())
    trainer.begin_epoch(1)
    return trainer, batches


def train(data, flags, folder, arch="transformer"):
    """What `fairseq-train` does, without a new process. Returns the last checkpoint."""
    for function in (checkpoint_utils.save_checkpoint, fairseq_train.should_stop_early):
        vars(function).clear()  # fairseq keeps the best score on them
    fairseq_train.main(configure(data, f"{flags} --save-dir {folder} --no-epoch-checkpoints", arch))
    return torch.load(folder / "checkpoint_last.pt")


def loss_and_gradients(trainer, batch):
    trainer.zero_grad()
    torch.manual_seed(0)
    loss, size, log = trainer.task.train_step(
        batch, trainer.model, trainer.criterion, trainer.optimizer, update_num=0
    )
    named = trainer.get_model().named_parameters()
    gradients = {name: p.grad for name, p in named if p.grad is not None}
    return {"loss": loss.detach(), "nll": log["nll_loss"], "size": size, "gradients": gradients}


def learnt(state):
    """All that a checkpoint has learnt, in a form that `assert_close` compares."""

    def numbers(value):
        if not isinstance(value, dict):
            return value
        return {key: numbers(each) for key, each in value.items() if not isinstance(each, str)}

    # fairseq leaves these uninitialised, or fills them only on loading.
    dead = ("_float_tensor", "_weight", "_bias")
    model = {name: value for name, value in state["model"].items() if not name.endswith(dead)}
    return {"model": model, "criterion": numbers(state["criterion"])}


def learnt_by(trainer):
    trainer.consolidate_optimizer()
    return learnt(trainer.state_dict())


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)
