"""A start from which a stock transformer attends to the source at once.

From fairseq's random start, a small model spends many epochs as a language model before its
attention finds the source's words. Attention that starts near the identity (Trockman and Kolter
2023) looks at like positions and like tokens, and hands on what it finds there.
"""

import torch
from fairseq.models.transformer import TransformerModelBase
from torch import nn

from fairseq_s2sdm.errors import UserError

IDENTITY, RANDOM = 0.7, 0.5  # their shares in each projection of the attention to the source
EMBEDDINGS = 0.5  # so that tokens do not drown their positions
OTHER_BRANCHES = 0.3  # so that both reach the last layer little changed


@torch.no_grad()
def align_initial_attention(model: nn.Module) -> None:
    if not isinstance(model, TransformerModelBase):
        raise UserError("--aligned-start needs a transformer")
    encoder, decoder = model.encoder, model.decoder
    if not (model.cfg.encoder.embed_path or model.cfg.decoder.embed_path):  # the user's own
        for embeddings in {encoder.embed_tokens.weight, decoder.embed_tokens.weight}:
            embeddings.mul_(EMBEDDINGS)
    for layer in (*encoder.layers.children(), *decoder.layers.children()):
        layer.self_attn.out_proj.weight.mul_(OTHER_BRANCHES)
        layer.fc2.weight.mul_(OTHER_BRANCHES)
    for layer in decoder.layers.children():  # iterating over the list itself applies LayerDrop
        if (attention := layer.encoder_attn) is None:
            continue
        for linear in (attention.q_proj, attention.k_proj, attention.v_proj, attention.out_proj):
            linear.weight.mul_(RANDOM).diagonal().add_(IDENTITY)
