"""One converter a target."""
