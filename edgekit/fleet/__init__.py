"""Reaches boards and changes what runs on them."""
