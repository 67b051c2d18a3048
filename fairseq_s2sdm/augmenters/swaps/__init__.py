"""Edits to both sides of a pair at once: a phrase and its translation give way to another such."""
