"""Image captioning: caption files, photos and their features, the data folder and the task."""
