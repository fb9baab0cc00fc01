"""Where results go: one module a kind of sink, each behind an `outbox`."""
