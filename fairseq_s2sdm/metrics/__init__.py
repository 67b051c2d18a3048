"""Rewards for training, on token ids, and scores for reports, on text."""
