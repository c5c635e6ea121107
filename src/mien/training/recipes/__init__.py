"""What each method trains, on which batches, with which losses, and how it is validated."""
