"""Turns a source model into a verified bundle."""

import os

# Checks alternate between torch and another runtime. By default torch's idle threads spin, which
# on a busy machine makes a build take twenty times as long. OpenMP reads this when torch loads.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
