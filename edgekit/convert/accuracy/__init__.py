"""Scores a converted model against its source, on decoded answers."""
