"""Each module measures edgekit beside a peer in one run: ``python -m benchmarks.NAME``."""
