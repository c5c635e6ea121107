"""Packs: the networks and calibration that an engine runs on."""
