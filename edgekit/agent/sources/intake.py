"""Hands the frames of several cameras to the workers, each camera in its turn."""

import threading
import time
from collections import deque
from typing import Deque, Dict, Optional, Sequence

from edgekit.agent.sources.camera import Camera, Frame
from edgekit.runtime.errors import EdgekitError

_ATTEMPTS = 4  # a camera that another process has just closed can stay busy for a moment


class Intake:
    """A camera has one slot, which holds its newest frame. A frame that is replaced is a drop.

    With `unpaced`, a recording has no thread and no slot: workers read it, and none of it is lost.
    """

    def __init__(
        self, sources: Dict[str, str], unpaced: bool = False, secrets: Sequence[str] = ()
    ) -> None:
        self.cameras = [Camera(name, source, secrets) for name, source in sources.items()]
        self._pulled = {camera for camera in self.cameras if unpaced and camera.recorded}
        self.live = not self._pulled
        self._turns: Deque[Camera] = deque(self.cameras)
        self._slots: Dict[Camera, Frame] = {}
        self._arrived = threading.Condition(threading.Lock())
        self._stopped = False

    def expected_fps(self) -> float:
        return float("inf") if self._pulled else sum(c.expected_fps() for c in self.cameras)

    def start(self) -> None:
        for camera in self.cameras:
            if camera not in self._pulled:
                camera.start(self._offer)

    def _offer(self, camera: Camera, frame: Frame) -> None:
        with self._arrived:
            camera.dropped += camera in self._slots
            self._slots[camera] = frame
            self._arrived.notify()

    def take(self) -> Optional[Frame]:
        """Wait for a frame; None once stopped. One thread calls it at a time."""
        while not self._stopped:
            for _ in self.cameras:
                camera = self._turns[0]
                self._turns.rotate(-1)
                if camera in self._pulled:
                    frame = camera.poll()
                else:
                    with self._arrived:
                        frame = self._slots.pop(camera, None)
                if frame:
                    return frame
            with self._arrived:
                if not self._slots and not self._stopped:
                    self._arrived.wait(0.1 if self._pulled else None)
        return None

    def check(self) -> None:
        for camera in self.cameras:
            camera.check()

    def demand(self) -> None:
        """For a job that ends: raise if a camera stays away, where the service would wait."""
        self.check()
        for camera in self.cameras:
            if camera.backoff.failures >= _ATTEMPTS:
                raise EdgekitError(f"Camera {camera.name} ({camera.source}): {camera.error}.")

    def has_frames(self) -> bool:
        return all(camera.frames for camera in self.cameras)

    def stop(self) -> None:
        with self._arrived:
            self._stopped = True
            self._arrived.notify_all()
        for camera in self.cameras:
            camera.stop()

    def close(self, wait_s: float = 1.0) -> None:
        """Call it after the workers have ended. It waits for the devices to be free."""
        self.stop()
        deadline = time.monotonic() + wait_s
        for camera in self.cameras:
            camera.join(deadline)
