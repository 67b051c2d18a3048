# The default matching without each of its parts, for `s2sdm compare --config`.
version: 1
methods:
  even-weights:
    base: dm
    dm-tempering: 2
  not-learnt:
    base: dm
    dm-augmenter-lr: 0
  no-swaps:
    base: dm
    dm-swap-rate: 0
  no-copies:
    base: dm
    dm-copy-rate: 0
  one-pass:
    base: dm
    dm-source-samples: 1
