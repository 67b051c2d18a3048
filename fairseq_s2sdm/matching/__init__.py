"""Distribution matching: the criterion, its flags, one step, the estimator and its log."""
