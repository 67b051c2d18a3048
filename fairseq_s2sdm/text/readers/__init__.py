"""From the files that people have to pairs of sentences."""
