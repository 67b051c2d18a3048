"""The adapter for fairseq: the criterion and its flags, the tasks, and hooks into the trainer."""
