"""Runs the real command, as a user does."""

import json
import os
import subprocess
import sys


def run(*args, status=0, cwd=None, env=None, input=None):
    """Check the exit status, and that no traceback or internal fault is shown."""
    done = subprocess.run(
        [sys.executable, "-m", "edgekit", *map(str, args)],
        cwd=cwd,
        env=os.environ | (env or {}),
        input=input or "",
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    assert "fault in edgekit" not in done.stderr, done.stderr
    return done


def run_json(*args, **options):
    return json.loads(run(*args, "--json", **options).stdout)
