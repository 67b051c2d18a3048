from torch import Tensor


def label_smoothed(nll: Tensor, summed_nll: Tensor, epsilon: float, vocabulary: int) -> Tensor:
    """fairseq's label smoothing, from the label's loss and the sum of every token's loss."""
    share = epsilon / (vocabulary - 1)
    return (1 - epsilon - share) * nll + share * summed_nll
