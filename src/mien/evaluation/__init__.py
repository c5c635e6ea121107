"""Measuring a pack on labelled faces, and calibrating it on them."""
