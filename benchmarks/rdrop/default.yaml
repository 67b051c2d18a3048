# The mildest and the firmest of the settings tried on Multi30k at its best dropout.
version: 1
methods:
  rdrop:
    - {dropout: 0.1, rdrop-alpha: 2, rdrop-ramp-updates: 30%}
    - {dropout: 0.1, rdrop-alpha: 5, rdrop-ramp-updates: 0}
