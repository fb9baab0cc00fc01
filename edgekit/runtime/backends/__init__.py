"""One module a target: each maps named arrays to named arrays."""
