"""Installs, tries and runs releases on a board, with the standard library alone."""
