"""Turns a source model into a verified bundle."""
