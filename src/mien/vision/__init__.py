"""From a picture to faces, crops, embeddings and drawings."""
