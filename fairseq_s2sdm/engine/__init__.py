"""What all criteria share: the batch, the grid and its loss, sampling, ranks and hooks."""
