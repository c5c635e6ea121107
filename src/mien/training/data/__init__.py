"""Faces to train on: finding them once, holding people out, and drawing varied batches."""
