"""A board's files and programs, made in a temporary folder. No real board is involved."""

import os

import pytest


class FakeBoard:
    def __init__(self, root):
        self.root = root

    def write(self, folder, **files):
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            # Replaced whole: the sampler may be reading.
            (self.root / "partial").write_text(f"{content}\n")
            (self.root / "partial").replace(self.root / folder / name)

    def program(self, name, script):
        self.write("bin", **{name: f"#!/bin/sh\n{script}"})
        (self.root / "bin" / name).chmod(0o755)

    def zone(self, index, name, celsius):
        self.write(f"sys/class/thermal/thermal_zone{index}", type=name, temp=int(celsius * 1000))

    def firmware(self, throttled, megahertz=1500):
        self.write("", get_throttled=f"throttled={throttled}")
        self.write("", measure_clock=f"frequency(48)={megahertz}000000")
        if not (self.root / "bin/vcgencmd").exists():
            self.program("vcgencmd", 'cat "$EDGEKIT_SYSROOT/$1"')


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEKIT_SYSROOT", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return FakeBoard(tmp_path)
