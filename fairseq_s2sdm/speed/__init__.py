"""What makes the default recipe quick: less work in an update, and more learnt from each."""
