"""Cameras and recordings: one module a kind of stream, and `intake`, which keeps them flowing."""
