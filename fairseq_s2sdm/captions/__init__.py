"""Caption files, the data folder that `prepare` makes of them, and scores for captions."""
