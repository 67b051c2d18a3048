# Each rival at two dropouts. The lower also has the label smoothing that matching gives itself.
version: 1
methods:
  mle:
    - {dropout: 0.1, label-smoothing: 0.1}
    - {dropout: 0.2}
  rdrop:
    - {dropout: 0.05, label-smoothing: 0.1, rdrop-alpha: 2, rdrop-ramp-updates: 30%}
    - {dropout: 0.1, rdrop-alpha: 2, rdrop-ramp-updates: 30%}
