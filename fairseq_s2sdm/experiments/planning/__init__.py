"""From a request to a list of runs, each with its flags. Nothing here writes a file."""
