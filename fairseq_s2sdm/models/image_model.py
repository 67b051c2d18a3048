"""What our captioning models share. They read features, as (batch, regions, width)."""

from typing import Any

from fairseq.models import FairseqEncoder, FairseqEncoderDecoderModel
from torch import Tensor

from s2sdm.errors import UserError


class ImageModel(FairseqEncoderDecoderModel):
    @staticmethod
    def feature_width(task: Any) -> int:
        if not hasattr(task, "features"):
            raise UserError("this --arch reads images: it needs --task s2sdm_captioning")
        return task.features.width


class ImageEncoder(FairseqEncoder):
    """Its output is a dictionary of tensors with the batch first."""

    def reorder_encoder_out(
        self, encoder_out: dict[str, Tensor], new_order: Tensor
    ) -> dict[str, Tensor]:
        return {name: value.index_select(0, new_order) for name, value in encoder_out.items()}


def mean_region(regions: Tensor, padding: Tensor) -> Tensor:
    """As (batch, width). padding: (batch, regions)."""
    shares = ~padding / (~padding).sum(dim=1, keepdim=True)
    return (shares.type_as(regions).unsqueeze(1) @ regions).squeeze(1)
