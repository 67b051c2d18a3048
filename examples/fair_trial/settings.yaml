# What the paper leaves open, one at a time. The preset has N = M = 2, edit rates of 0.05 and 0.1,
# and a turn for the augmenters at every fourth update.
methods:
  one-sample:
    base: dm-paper
    dm-source-samples: 1
    dm-target-samples: 1
  four-sources:
    base: dm-paper
    dm-source-samples: 4
  half-the-edits:
    base: dm-paper
    dm-source-edit-rate: 0.025
    dm-target-edit-rate: 0.05
  twice-the-edits:
    base: dm-paper
    dm-source-edit-rate: 0.1
    dm-target-edit-rate: 0.2
  every-update:
    base: dm-paper
    dm-augmenter-interval: 1
