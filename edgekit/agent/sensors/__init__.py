"""What a board tells about its load, heat, clocks and power. Standard library only."""

from edgekit.agent.sensors.board import read_now
from edgekit.agent.sensors.sampler import Sampler

__all__ = ["Sampler", "read_now"]
