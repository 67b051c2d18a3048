# From the paper's method to our defaults. Each step keeps those before it.
methods:
  1-no-target-edits:
    base: dm-paper
    dm-target-augmenter: none
    dm-target-samples: 1
  2-synonyms:  # the lexical augmenter, with the schedule and gradient that go with it
    base: dm
    dm-source-augmenter: lexical
    dm-target-augmenter: none
    dm-tempering: 0
    dm-agreement: 0
    dm-swap-rate: 0
    dm-copy-rate: 0
    dm-dropout-cut: 0
  3-tempering:
    base: dm
    dm-source-augmenter: lexical
    dm-target-augmenter: none
    dm-agreement: 0
    dm-swap-rate: 0
    dm-copy-rate: 0
    dm-dropout-cut: 0
  4-agreement:
    base: dm
    dm-source-augmenter: lexical
    dm-target-augmenter: none
    dm-swap-rate: 0
    dm-copy-rate: 0
    dm-dropout-cut: 0
  5-swaps:
    base: dm
    dm-source-augmenter: lexical
    dm-target-augmenter: none
    dm-copy-rate: 0
    dm-dropout-cut: 0
  6-less-dropout:  # Unless named, the checkpoint's recurrent augmenters would stay
    base: dm
    dm-copy-rate: 0
    dm-source-augmenter: lexical
    dm-target-augmenter: none
