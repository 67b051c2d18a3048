"""Where a model translates well, and what its encoder makes of a sentence."""
