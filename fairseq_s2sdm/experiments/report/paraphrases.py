"""Pairs as each method's augmenters rewrite them."""


def paraphrased_pairs(methods, data) -> list:
    return []
