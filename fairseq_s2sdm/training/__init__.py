"""The loss kernel, the stages, and the training of the augmenters."""
