"""What every method shares: the run from faces to a pack, and the loop that trains each of its stages."""
