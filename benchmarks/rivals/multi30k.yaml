# As default.yaml, with the firmer R-Drop that validation chose on Multi30k.
version: 1
methods:
  mle:
    - {dropout: 0.1, label-smoothing: 0.1}
    - {dropout: 0.2}
  rdrop:
    - {dropout: 0.05, label-smoothing: 0.1, rdrop-alpha: 5, rdrop-ramp-updates: 0}
    - {dropout: 0.1, rdrop-alpha: 5, rdrop-ramp-updates: 0}
