"""The methods that are known by name."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fairseq_s2sdm.training.flags import Flags, flags_in
from s2sdm.errors import UserError

BASELINE = "mle"


@dataclass(frozen=True)
class Method:
    name: str
    description: str
    flags: Flags  # a value such as 10% is that share of the run's updates
    grid: list[Flags] = field(default_factory=lambda: [{}])  # validation chooses one of these


def _method(name: str, description: str, flags: str) -> tuple[str, Method]:
    return name, Method(name, description, flags_in(flags))


METHODS = dict(
    [
        _method(
            BASELINE,
            "Maximum likelihood, the usual way to train. The baseline.",
            "--criterion label_smoothed_cross_entropy",
        ),
        _method(
            "dm",
            "Distribution matching with this package's defaults.",
            "--criterion distribution_matching",
        ),
        _method(
            "dm-paper",
            "Distribution matching as published: recurrent augmenters, alternating steps.",
            "--criterion distribution_matching --dm-preset paper",
        ),
        _method(
            "switchout",
            "SwitchOut: random substitutions in the source and the target.",
            "--criterion distribution_matching --dm-preset switchout",
        ),
        _method(
            "raml",
            "Reward-augmented maximum likelihood: targets with a few random substitutions.",
            "--criterion raml",
        ),
        _method(
            "reinforce",
            "REINFORCE: the model's own samples, rewarded by BLEU or, for captions, CIDEr.",
            "--criterion reinforce",
        ),
        _method(
            "mixer",
            "MIXER: cross-entropy on a sentence's start, and REINFORCE on an ending that grows.",
            "--criterion reinforce --reinforce-mle-share 0 --reinforce-mixer-updates 10%",
        ),
        _method(
            "softmax-q",
            "Softmax Q-distribution estimation: targets with an n-gram replaced, weighted by BLEU.",
            "--criterion softmax_q",
        ),
        _method(
            "actor-critic",
            "Actor-critic: a second network reads the reference, and values every next token.",
            "--criterion actor_critic",
        ),
        _method(
            "beam-search-optimisation",
            "Beam-search optimisation: the reference must stay on the beam by a margin.",
            "--criterion beam_search_optimisation",
        ),
        _method(
            "self-critical",
            "Self-critical training: samples earn what they score above the greedy output.",
            "--criterion self_critical",
        ),
        _method(
            "rdrop",
            "R-Drop: two passes with different dropout are made to agree.",
            "--criterion rdrop",
        ),
        _method(
            "simcut",
            "SimCut: a clean pass and one with tokens cut out are made to agree.",
            "--criterion simcut",
        ),
    ]
)


def select_methods(names: Sequence[str], defined: Sequence[Method] = ()) -> list[Method]:
    """The baseline, then the named methods, then those that a file defined."""
    known = METHODS | {method.name: method for method in defined}
    wanted = [name.strip().lower().replace("_", "-") for name in names if name.strip()]
    for name in wanted:
        if name not in known:
            raise UserError(f"--methods: no method is named {name!r}. Known: {', '.join(known)}")
    in_order = dict.fromkeys([BASELINE, *wanted, *(method.name for method in defined)])
    return [known[name] for name in in_order]
