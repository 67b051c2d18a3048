"""Parallel text: reading it, cutting it into subwords, its data folder and its task."""
