"""Distillation: mien's own detector and encoder, taught from random weights by another pack."""
