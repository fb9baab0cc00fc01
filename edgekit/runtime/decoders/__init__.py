"""Turns a model's output arrays into scores, boxes and masks."""
