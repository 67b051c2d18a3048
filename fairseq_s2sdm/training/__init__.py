"""One run through the real `fairseq-train`: its plan, its launch, and its model folder."""
