"""Tiny models, batches and criteria, built from the flags of fairseq-train."""

import torch
from fairseq import options
from fairseq.data import LanguagePairDataset
from fairseq.tasks.translation import TranslationConfig, TranslationTask

import fairseq_s2sdm  # noqa: F401
from tests import toy

WIDTHS = "--encoder-embed-dim 8 --decoder-embed-dim 8"
BLOCKS = (
    f"{WIDTHS} --encoder-layers 1 --decoder-layers 1 --encoder-ffn-embed-dim 16 "
    "--decoder-ffn-embed-dim 16 --encoder-attention-heads 2 --decoder-attention-heads 2"
)
STATES = f"{WIDTHS} --encoder-hidden-size 8 --decoder-hidden-size 8"
ARCHITECTURES = {
    "transformer": f"{BLOCKS} --share-all-embeddings",
    "lstm": f"{STATES} --decoder-out-embed-dim 8 --encoder-layers 2 --decoder-layers 2",
    "fconv": f"{WIDTHS} --decoder-out-embed-dim 8 --encoder-layers [(8,3)]*2 "
    "--decoder-layers [(8,3)]*2",
    "lightconv": f"{BLOCKS} --encoder-kernel-size-list [3] --decoder-kernel-size-list [3] "
    "--attention-dropout 0 --weight-dropout 0 --input-dropout 0",
    "attention_gru": STATES,
    "sutskever_lstm": f"{WIDTHS} --hidden-size 8 --layers 2",
}


def dictionary_of(words):
    return toy.dictionary_of(f"w{word}" for word in range(words))


def build(flags, arch="transformer", words=20):
    """Returns a model in training mode, and its criterion."""
    arguments = f"unused --arch {arch} {ARCHITECTURES[arch]} --dropout 0 --criterion {flags}"
    args = options.parse_args_and_arch(options.get_training_parser(), arguments.split())
    dictionary = dictionary_of(words)
    task = TranslationTask(TranslationConfig.from_namespace(args), dictionary, dictionary)
    torch.manual_seed(0)
    return toy.heed_input(task.build_model(args), arch).train(), task.build_criterion(args)


def collate(criterion, pairs):
    """A batch from pairs of id lists, which get their end of sentence here."""
    dictionary = criterion.task.target_dictionary
    sides = []
    for side in zip(*pairs, strict=True):
        rows = [torch.tensor([*ids, dictionary.eos()]) for ids in side]
        sides += [rows, [len(row) for row in rows], dictionary]
    dataset = LanguagePairDataset(*sides)
    return dataset.collater([dataset[index] for index in range(len(pairs))])


def random_batch(criterion, lengths=((7, 4), (5, 8), (3, 3), (1, 1))):
    dictionary, generator = criterion.task.target_dictionary, torch.Generator().manual_seed(1)

    def sentence(length):
        span = dictionary.nspecial, len(dictionary)
        return torch.randint(*span, (length,), generator=generator).tolist()

    return collate(criterion, [(sentence(source), sentence(target)) for source, target in lengths])


def log_probs_of(model, net_input):
    return model.get_normalized_probs(model(**net_input), log_probs=True)


def cross_entropy(log_probs, target, smoothing=0.0):
    """fairseq's label smoothing, in torch's terms. Padding has index 1."""
    vocabulary = log_probs.size(-1)
    return torch.nn.functional.cross_entropy(
        log_probs.transpose(1, 2),
        target,
        ignore_index=1,
        reduction="sum",
        label_smoothing=smoothing * vocabulary / (vocabulary - 1),
    )


def gradient_of(loss, model):
    parameters = list(model.parameters())
    found = torch.autograd.grad(loss, parameters, allow_unused=True, materialize_grads=True)
    return torch.cat([gradient.flatten() for gradient in found])


def assert_same_loss(loss, expected, model):
    torch.testing.assert_close(loss, expected, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(
        gradient_of(loss, model), gradient_of(expected, model), rtol=1e-3, atol=1e-3
    )
