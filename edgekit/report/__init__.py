"""Shows results: terminal tables and report files."""
