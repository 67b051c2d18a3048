# The best setting on Multi30k, which is of a like size.
version: 1
methods:
  rdrop: {dropout: 0.1, rdrop-alpha: 5, rdrop-ramp-updates: 0}
