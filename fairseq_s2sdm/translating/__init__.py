"""Using trained models on raw text."""
