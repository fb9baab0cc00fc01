"""Runs a bundle, on the host and on the board. Python 3.6 and newer."""
