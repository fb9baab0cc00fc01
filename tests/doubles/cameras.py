"""Stand-ins for camera hardware, written from the sources of OpenCV's V4L2 code and Picamera2."""

import concurrent.futures
import time

import cv2
import numpy as np


class UsbCamera:
    """A `cv2.VideoCapture` on a USB 2 camera. It starts in YUYV, as OpenCV leaves it."""

    def __init__(self, pixels, formats):
        self.pixels, self.formats = pixels, formats
        self.values = {cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"YUYV")}
        self.values[cv2.CAP_PROP_CONVERT_RGB] = 1

    def _mjpg(self):
        return self.values[cv2.CAP_PROP_FOURCC] == cv2.VideoWriter.fourcc(*"MJPG")

    def set(self, key, value):
        """Like a driver, it says yes to whatever it then ignores."""
        if key == cv2.CAP_PROP_FPS:
            value = value if self._mjpg() else min(value, 10)
        if key != cv2.CAP_PROP_FOURCC or value.to_bytes(4, "little").decode() in self.formats:
            self.values[key] = value
        return True

    def get(self, key):
        return float(self.values.get(key, 0))

    def isOpened(self):
        return True

    def grab(self):
        self.values[cv2.CAP_PROP_POS_MSEC] = 1000 * time.monotonic() - 40
        return True

    def retrieve(self):
        if self.values[cv2.CAP_PROP_CONVERT_RGB]:
            return True, self.pixels.copy()
        assert self._mjpg(), "raw YUYV would reach the model"
        return True, cv2.imencode(".jpg", self.pixels)[1].reshape(1, -1)

    def release(self):
        pass


def picamera2(pixels, old=False):
    """A class like `picamera2.Picamera2`, whose one camera sees these BGR pixels.

    The `old` one is Bullseye's 0.3.12.
    """

    class Picamera2:
        held = unplugged = False

        @staticmethod
        def global_camera_info():
            return [{"Model": "imx219", "Num": 0}]

        def __init__(self, camera_num=0):
            if Picamera2.held:
                raise RuntimeError("Camera __init__ sequence did not complete.")
            Picamera2.held, self.jobs = True, []

        def create_video_configuration(self, main=None, controls=None):
            return {"main": {"format": "XBGR8888", "size": (1280, 720)} | (main or {})}

        def configure(self, config):
            self.config = config

        def camera_configuration(self):
            return self.config

        def start(self):
            main = self.config["main"]
            bgr = cv2.resize(pixels, main["size"])
            rgbx = np.dstack([bgr[..., ::-1], np.full(bgr.shape[:2], 255, np.uint8)])
            self.frame = {"RGB888": bgr, "BGR888": rgbx[..., :3], "XBGR8888": rgbx}[main["format"]]

        def capture_array(self, name="main", wait=None, signal_function=None):
            job = concurrent.futures.Future()
            if Picamera2.unplugged:
                self.jobs.append(job)
            else:
                job.set_result(self.frame.copy())
                if signal_function:
                    signal_function(job)
            return job if wait is False else job.result()

        def wait(self, job, timeout=None):
            return job.result(timeout)

        def cancel_all_and_flush(self):
            self.jobs = []

        def close(self):
            assert old or not self.jobs, "a job that timed out is cancelled first"
            Picamera2.held = False

    if old:
        Picamera2.wait = lambda self, job: job.result()
        del Picamera2.cancel_all_and_flush
    return Picamera2
