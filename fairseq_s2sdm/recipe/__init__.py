"""The default recipe: its values, its optimiser, and the way that its model starts."""
