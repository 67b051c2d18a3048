"""Reranking n-best lists with a model or an ensemble."""
