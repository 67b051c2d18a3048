# Matching with and without its weights on pairs, for the corpora of which a fifth is mismatched.
version: 1
methods:
  mle: {dropout: 0.1, label-smoothing: 0.1}
  dm: {}
  even-weights: {base: dm, dm-most-mismatched: 0}
