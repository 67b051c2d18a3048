"""A fairseq model as the method's `Model`, and the way through its distributed wrapper."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from fairseq.distributed import ModuleProxyWrapper
from fairseq.models import FairseqDecoder
from fairseq.models.lstm import LSTMDecoder
from fairseq.models.transformer import TransformerDecoderBase
from fairseq.modules import FairseqDropout
from torch import Tensor, nn

from fairseq_s2sdm.models.recurrent_decoder import RecurrentDecoder
from fairseq_s2sdm.models.sutskever_lstm import StateDecoder
from s2sdm.batch import Batch
from s2sdm.padding import padded_regions, padding_order, reorder_time, repad
from s2sdm.stages import dropout_rates

Result = TypeVar("Result")
# Each of these is `extract_features` and then `output_layer`, and nothing else.
SEPARABLE_FORWARDS = [
    decoder.forward
    for decoder in (
        FairseqDecoder,
        TransformerDecoderBase,
        LSTMDecoder,
        RecurrentDecoder,
        StateDecoder,
    )
]


class FairseqModel:
    """From a decoder that will not part with its features, they are its log-probabilities."""

    def __init__(self, network: Any) -> None:
        self.network, self.vocabulary = network, len(network.decoder.dictionary)
        self.encoder, self.decoder = network.encoder, network.decoder
        self.separable = type(self.decoder).forward in SEPARABLE_FORWARDS

    def encode(self, batch: Batch, sources: Tensor, rows: Tensor) -> Any:
        if sources.is_floating_point():  # (sources, regions, width)
            encoded = self.encoder(sources, src_lengths=(~padded_regions(sources)).sum(dim=1))
            return self.encoder.reorder_encoder_out(encoded, rows)
        # fairseq's LSTM needs falling lengths, and no column that is all padding.
        lengths, order = sources.ne(batch.pad).sum(dim=1).sort(descending=True, stable=True)
        tokens = repad(sources[order, : int(lengths[0])], batch.pad, left=batch.left_pad_source)
        encoded = self.encoder(tokens, src_lengths=lengths)
        return self.encoder.reorder_encoder_out(encoded, order.argsort()[rows])

    def decode(self, batch: Batch, previous: Tensor, encoded: Any) -> Tensor:
        if not batch.left_pad_target:
            return self._features(previous, encoded)
        order = padding_order(previous, batch.pad, left=True)
        features = self._features(previous.gather(1, order), encoded)
        return reorder_time(features, order.argsort(dim=1))

    def _features(self, previous: Tensor, encoded: Any) -> Tensor:
        if self.separable:
            return self.decoder.extract_features(previous, encoder_out=encoded)[0]
        output = self.decoder(previous, encoder_out=encoded)
        return self.network.get_normalized_probs(output, log_probs=True)

    def project(self, features: Tensor) -> Tensor:
        return self.decoder.output_layer(features) if self.separable else features

    def projection_parameters(self) -> list[Tensor]:
        return [p for p in self.decoder.parameters() if self.separable and p.requires_grad]

    def dropout_rates(self) -> Iterator[tuple[nn.Module, str]]:
        return dropout_rates(self.network, FairseqDropout)


def unwrapped(model: Any) -> Any:
    return model.module.module if isinstance(model, ModuleProxyWrapper) else model


def as_forward(model: Any, compute: Callable[[Any], Result]) -> Result:
    """Calls `compute` on the bare model, as though that were the model's `forward`.

    DistributedDataParallel averages gradients only for what passed through its own `forward`,
    and we call the encoder and the decoder directly.
    """
    bare = unwrapped(model)
    if bare is model:
        return compute(model)

    def forward(_: None) -> Result:
        del bare.forward  # `compute` may want the real one
        return compute(bare)

    bare.forward = forward
    try:
        return model(None)
    finally:
        vars(bare).pop("forward", None)
