"""From photos to grids of features, and the store that holds them."""
