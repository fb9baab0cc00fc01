import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
import types

import cv2
import numpy as np
import psutil
import pytest

import edgekit
from edgekit.agent.sources import camera as cameras
from edgekit.agent.sources import gstreamer, v4l2
from edgekit.agent.sources.camera import Camera
from edgekit.agent.sources.intake import Intake
from edgekit.agent.sources.network import take_jpeg
from edgekit.agent.sources.stream import Stream
from edgekit.runtime.errors import EdgekitError
from tests.doubles.cameras import UsbCamera, picamera2
from tests.support import servers
from tests.support.agent import agent
from tests.support.servers import until


@pytest.fixture
def assert_red(bundle, media):
    model = edgekit.load(bundle)
    expected = model.prepare(model.read(media.pixels))[0].astype(int)

    def check(frame):
        tensor = model.prepare(model.read(frame.picture))[0]
        assert np.abs(tensor - expected).max() <= 6  # what JPEG and H.264 lose

    return check


@contextlib.contextmanager
def opened(source):
    camera = Camera("door", str(source))
    yield camera
    camera.join(0)


def fault_of(source):
    with opened(source) as camera:
        assert camera.poll() is None
        assert camera.state == "retrying"
        return camera.error


@pytest.mark.parametrize(
    ("form", "undecoded"), [("mjpeg", True), ("h264", False), ("images", True)]
)
def test_recordings_give_the_same_tensor_and_loop(media, assert_red, form, undecoded):
    with opened(getattr(media, form)) as camera:
        for number in range(70):
            frame = camera.poll()
            assert (frame.number, isinstance(frame.picture, bytes)) == (number, undecoded)
            assert_red(frame)


def test_a_rotated_video_comes_upright(media, tmp_path):
    turn = [servers.program("ffmpeg"), "-i", media.mjpeg, "-c", "copy", "-metadata:s:v"]
    subprocess.run([*turn, "rotate=90", tmp_path / "a.mov"], check=True, capture_output=True)
    if not cv2.VideoCapture(str(tmp_path / "a.mov")).get(cv2.CAP_PROP_ORIENTATION_META):
        pytest.skip("this ffmpeg does not write a rotation that way")
    with opened(tmp_path / "a.mov") as camera:
        assert camera.poll().picture.shape == (128, 96, 3)


def test_bad_recordings_are_named(tmp_path):
    assert "no images" in fault_of(tmp_path)
    assert "no such file" in fault_of(tmp_path / "a.mp4")
    (tmp_path / "a.mp4").write_text("not a video")
    assert "cannot read it as a video" in fault_of(tmp_path / "a.mp4")
    assert "no such device" in fault_of("/dev/video-of-nobody")


@pytest.mark.parametrize("scheme", ["Basic", "Digest"])
def test_http_mjpeg_logs_in(media, assert_red, scheme):
    with servers.mjpeg_camera(media.jpeg, login=("cam", "p@ss/w#d"), scheme=scheme) as server:
        place = f"127.0.0.1:{server.server_port}/video?x=1"
        with opened(f"http://cam:p@ss/w#d@{place}") as camera:
            frame = camera.poll()
            assert frame.picture == media.jpeg
            assert_red(frame)
            assert camera.status()["source"] == f"http://cam:***@{place}"
        assert "the user and the password" in fault_of(f"http://cam:wrong@{place}")


@pytest.mark.parametrize("step", [1, 7, 10_000])
def test_mjpeg_survives_thumbnails_and_cut_frames(media, step):
    thumbnail = b"\xff\xe1" + (len(media.jpeg) + 2).to_bytes(2, "big") + media.jpeg
    nested = media.jpeg[:2] + thumbnail + media.jpeg[2:]
    data = b"\r\n--x\r\n\r\n".join(
        [b"", nested, media.jpeg[:-30], b"\xff\xd8\xff\0\0\0", media.jpeg]
    )
    buffer, found = bytearray(), []
    for at in range(0, len(data), step):
        buffer += data[at : at + step]
        found.extend(iter(lambda buffer=buffer: take_jpeg(buffer), None))
    assert found == [nested, media.jpeg]


def test_an_http_camera_that_closes_and_hangs_leaks_nothing(media):
    with servers.mjpeg_camera(media.jpeg) as server:
        intake = Intake({"door": f"http://127.0.0.1:{server.server_port}/#timeout=0.3"})
        intake.start()
        (camera,) = intake.cameras
        until(lambda: camera.frames)
        before = psutil.Process().num_fds()
        for drops in range(3):
            server.drop = True
            until(lambda drops=drops: camera.reopens > drops)
        server.hang = True
        until(lambda: "timed out" in camera.error)
        server.hang = False
        until(lambda: camera.state == "streaming" and psutil.Process().num_fds() <= before)
        intake.close()


def test_rtsp_gives_the_same_tensor(media, assert_red, tmp_path):
    port = servers.free_port()
    assert "refused" in fault_of(f"rtsp://127.0.0.1:{port}/door")
    with servers.rtsp_camera(tmp_path, port, media.h264, ("cam", "se@cret")):
        with opened(f"rtsp://cam:se%40cret@127.0.0.1:{port}/door") as camera:
            assert_red(until(camera.poll))
        assert "the password" in fault_of(f"rtsp://cam:wrong@127.0.0.1:{port}/door")


def test_rtsp_returns_after_it_closes_and_hangs(bundle, media, tmp_path):
    port, login = servers.free_port(), ("cam", "hunter2")
    source = f"rtsp://cam:hunter2@127.0.0.1:{port}/door#timeout=1"
    with agent(bundle, tmp_path / "home", sources={"door": source}) as running:
        process = psutil.Process(running.process.pid)
        with servers.rtsp_camera(tmp_path, port, media.h264, login):
            first = running.status_when(lambda status: status["frames"] > 5)
            descriptors = process.num_fds()
        running.status_when(lambda status: status["cameras"][0]["state"] == "retrying")
        with servers.rtsp_camera(tmp_path, port, media.h264, login) as server:
            running.status_when(lambda status: status["healthy"])
            server.send_signal(signal.SIGSTOP)
            running.status_when(lambda status: status["cameras"][0]["state"] == "retrying")
            server.send_signal(signal.SIGCONT)
            last = running.status_when(lambda status: status["healthy"])
            until(lambda: process.num_fds() <= descriptors)
    assert last["cameras"][0]["reopens"] >= 2
    assert last["rss_mb"] < 1.05 * first["rss_mb"]
    assert "hunter2" not in running.log() + str(last)


@pytest.mark.parametrize(
    ("formats", "granted", "fps"), [(["YUYV", "MJPG"], "MJPG", 30), (["YUYV"], "YUYV", 10)]
)
def test_v4l2_asks_for_mjpg_and_reports_what_it_got(
    media, assert_red, monkeypatch, caplog, formats, granted, fps
):
    monkeypatch.setattr(v4l2, "open_capture", lambda *_: UsbCamera(media.pixels, formats))
    monkeypatch.setattr(v4l2.log, "handlers", [caplog.handler])
    with opened("/dev/video0") as camera:
        frame = camera.poll()
    assert_red(frame)
    assert time.monotonic() - frame.taken >= 0.04  # the driver's stamp
    assert isinstance(frame.picture, bytes) == (granted == "MJPG")
    assert (camera.mode["format"], camera.mode["fps"], camera.mode["width"]) == (granted, fps, 1280)
    assert ("asked" in camera.mode) == ("gives YUYV 1280x720 at 10" in caplog.text) == (fps == 10)


@pytest.mark.parametrize("old", [False, True])
def test_picamera2_gives_bgr_and_survives_a_loose_cable(
    media, assert_red, monkeypatch, tmp_path, old
):
    monkeypatch.setenv("EDGEKIT_SYSROOT", str(tmp_path))
    monkeypatch.setitem(sys.modules, "picamera2", None)
    assert "apt install python3-picamera2" in fault_of("csi:0")
    double = picamera2(media.pixels, old)
    monkeypatch.setitem(sys.modules, "picamera2", types.SimpleNamespace(Picamera2=double))
    assert "finds 1 cameras" in fault_of("csi:1")
    with opened("csi:0#size=640x480,timeout=0.05") as camera:
        assert_red(camera.poll())
        double.unplugged = True
        assert camera.poll() is None
        assert "cable" in camera.error
        double.unplugged = False
        assert until(camera.poll).picture.shape == (480, 640, 3)


@pytest.mark.skipif(gstreamer.has_gstreamer(), reason="needs pip's OpenCV")
def test_an_opencv_without_gstreamer_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("EDGEKIT_SYSROOT", str(tmp_path))
    assert "without GStreamer. Install the board's own" in fault_of("gst:videotestsrc")
    (tmp_path / "usr/lib/python3.6/dist-packages/cv2").mkdir(parents=True)
    assert "It hides the board's own" in fault_of("gst:videotestsrc")


def test_jetson_pipelines_end_in_the_newest_bgr_frame(media, monkeypatch, tmp_path):
    plugins = tmp_path / "usr/lib/aarch64-linux-gnu/gstreamer-1.0"
    plugins.mkdir(parents=True)
    (plugins / "libgstnvarguscamerasrc.so").touch()
    monkeypatch.setenv("EDGEKIT_SYSROOT", str(tmp_path))
    monkeypatch.setattr(gstreamer, "has_gstreamer", lambda: True)
    monkeypatch.setattr(gstreamer, "check_pipeline", lambda text: None)
    asked = []
    monkeypatch.setattr(
        gstreamer,
        "open_capture",
        lambda text, *_: asked.append(text) or UsbCamera(media.pixels, []),
    )
    with servers.mjpeg_camera(media.jpeg) as server:  # anything that accepts a connection
        rtsp = f"rtsp://127.0.0.1:{server.server_port}/a#decoder=hardware"
        for source in ("csi:1#size=1920x1080,fps=60", rtsp, "gst:videotestsrc"):
            with opened(source) as camera:
                assert camera.poll()
    assert asked[0].startswith("nvarguscamerasrc sensor-id=1 ! ")
    assert "width=1920,height=1080,framerate=60/1" in asked[0]
    assert "decodebin ! nvvidconv" in asked[1]
    assert all("format=BGR ! appsink drop=true max-buffers=1" in text for text in asked)


def test_a_slow_reader_gets_the_newest_frame_and_drops_are_counted(media):
    intake = Intake({"door": f"{media.mjpeg}#fps=200"})
    intake.start()
    (camera,) = intake.cameras
    numbers = []
    for _ in range(3):
        seen = camera.frames
        until(lambda seen=seen: camera.frames > seen + 10)
        numbers.append(intake.take().number)
        assert numbers[-1] >= seen + 9
    intake.close(60)
    assert camera.frames - camera.dropped - len(numbers) in (0, 1)  # one may be in the slot


def test_cameras_take_turns_and_a_dead_one_holds_nobody_up(media, tmp_path):
    sources = {"a": media.mjpeg, "dead": tmp_path / "gone.avi", "b": media.images}
    intake = Intake({name: str(path) for name, path in sources.items()}, unpaced=True)
    intake.start()
    assert [intake.take().camera for _ in range(6)] == ["a", "b"] * 3
    intake.close()


def test_a_read_that_never_returns_is_left_behind(media, monkeypatch):
    released = threading.Event()

    class Hanging(Stream):
        mode, reads = {"format": "BGR"}, 0

        def read(self):
            self.reads += 1
            if self.reads > 1:
                released.wait()
            return media.pixels, time.monotonic()

    monkeypatch.setitem(cameras.OPENERS, "gst", lambda spec: Hanging())
    intake = Intake({"door": "gst:src#timeout=0.02"})
    intake.start()
    with pytest.raises(EdgekitError, match="hangs in its driver"):
        until(intake.check)
    assert intake.cameras[0].frames >= 2
    released.set()
    intake.close()


def test_real_gstreamer_gives_bgr_whatever_the_pipeline_ends_in():
    """EDGEKIT_TEST_GSTREAMER is a command that starts a Python whose OpenCV has GStreamer."""
    python = os.environ.get("EDGEKIT_TEST_GSTREAMER") or pytest.skip("needs a vendor's OpenCV")
    code = (
        "import sys; from edgekit.agent.sources.camera import Camera\n"
        "for source in sys.argv[1:]: print(*Camera('a', source).poll().picture[0, 0] // 128)\n"
        "camera = Camera('a', 'gst:nosuchsrc'); camera.poll(); print(camera.error)"
    )
    ends = ("", " ! video/x-raw,format=RGB", " ! video/x-raw,format=NV12 ! appsink")
    sources = [f"gst:videotestsrc pattern=red is-live=true{end}" for end in ends]
    printed = subprocess.check_output([*python.split(), "-c", code, *sources], timeout=60).decode()
    assert printed.splitlines()[:3] == ["0 0 1"] * 3
    assert 'no element "nosuchsrc"' in printed
