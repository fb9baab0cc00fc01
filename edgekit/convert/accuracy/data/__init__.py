"""Reads calibration and validation sets, as people save them."""
