"""Reads and checks recipes, profiles and inventories."""
