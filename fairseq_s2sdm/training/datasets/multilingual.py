"""The flags of fairseq's multilingual task, where the user asks for it in place of ours."""

from fairseq_s2sdm.training.flags import Flags, without

TAG_FLAGS = ("--encoder-langtok", "--decoder-langtok", "--langtoks")
# The task has no search of its own, and takes given languages as a sign that it is decoding.
OF_OUR_TASK = (
    *("--source-lang", "--target-lang", "--eval-bleu", "--eval-bleu-args"),
    "--eval-bleu-remove-bpe",
)


def for_multilingual_task(flags: Flags, given: Flags) -> Flags:
    """By default it has the target language's tag on the source, as ours does."""
    tag: Flags = {"--encoder-langtok": "tgt"} if given.keys().isdisjoint(TAG_FLAGS) else {}
    return without(flags, OF_OUR_TASK) | tag | {"--best-checkpoint-metric": "loss"}
