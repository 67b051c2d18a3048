# The mildest setting tried on Multi30k, since the model overfits less here.
version: 1
methods:
  rdrop: {dropout: 0.1, rdrop-alpha: 2, rdrop-ramp-updates: 30%}
