# The search, one axis at a time. The other corpora try settings from it.
version: 1
methods:
  rdrop:
    - {dropout: [0.2, 0.1], rdrop-alpha: 2, rdrop-ramp-updates: 30%}
    - {dropout: 0.1, rdrop-alpha: 5, rdrop-ramp-updates: [30%, 0]}
