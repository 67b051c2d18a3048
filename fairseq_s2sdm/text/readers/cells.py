"""Text for a cell of the TSV that we write."""

from fairseq_s2sdm.text.text import normalize

# A spreadsheet would run the first four as formulas, and read on past the row after a quote.
SPECIAL_STARTS = ("=", "+", "-", "@", '"', "'")


def as_cell(text: str) -> str:
    """Normalised text holds no tab or line break, so nothing is quoted."""
    return f"'{text}" if (text := normalize(text)).startswith(SPECIAL_STARTS) else text
