"""Whatever is wrong with a release, the good one runs afterwards and the deploy says why."""

import shutil
import subprocess
import threading

import psutil
import pytest

from edgekit.fleet import install
from edgekit.fleet.link import Link
from edgekit.runtime.files import sha256_file
from edgekit.workflows.deploy import deploy
from edgekit.workflows.stop import stop
from tests.fleet.releases import decoder_recipe, look, messages, options_for, send
from tests.support.models import write_recipe
from tests.support.servers import until
from tests.support.sshd import HOST_PACKAGES, loopback_board

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def serving(tmp_path_factory, releases):
    folder = tmp_path_factory.mktemp("serving")
    with loopback_board(folder, pythonpath=HOST_PACKAGES) as board:
        yield board, send(board, releases.bundles[0], releases.source)["release"]


@pytest.mark.parametrize(
    ("on_board", "keys", "status", "cause"),
    [
        ("rows[0][:4] = 25, 25, 31, 31", {}, "failed", "wrong answers"),
        ("serving and os.abort()", {}, "reverted", "SIGABRT"),
        pytest.param(
            "serving and calls > 6 and os._exit(3)", {}, "reverted", "status 3", marks=slow
        ),
        ("time.sleep(0.1 * serving)", {"budget": {"min_fps": 19}}, "reverted", "too slow"),
        ("time.sleep(0.02 * serving)", {"budget": {"max_age_ms": 10}}, "reverted", "too late"),
        pytest.param("time.sleep(1e4)", {}, "failed", "hung", marks=slow),
        pytest.param("time.sleep(1e4 * serving)", {}, "reverted", "hung", marks=slow),
        pytest.param("time.sleep(1e4 * (calls > 6))", {}, "reverted", "no frames", marks=slow),
    ],
)
def test_a_bad_release_does_not_stay(serving, releases, tmp_path, on_board, keys, status, cause):
    board, good = serving
    recipe = decoder_recipe(tmp_path / "bad", releases, on_board, **keys)
    limits = {"timeout_s": 15} if "1e4" in on_board else {}
    entry = send(board, recipe, trial_s=0.5, **limits)
    assert (entry["status"], entry["release"]) == (status, good) and cause in entry["reason"]
    assert (board.state()["good"], board.state()["trial"]) == (good, None)
    count = len(messages(board))
    until(lambda: len(messages(board)) > count and messages(board)[-1]["release"] == good)
    assert all(message["trial"] for message in messages(board) if message["release"] != good)
    assert len(list((board.home / "releases").iterdir())) <= 3


@slow
def test_a_camera_that_never_opens_fails_the_trial(serving, releases):
    board, good = serving
    entry = send(board, releases.bundles[1], "board:/no/such/clip.mp4", timeout_s=20)
    assert (entry["status"], entry["release"]) == ("reverted", good) and "clip.mp4" in entry[
        "reason"
    ]


def test_a_crash_after_the_commit_is_only_a_restart(serving):
    board, good = serving
    before = look(board)
    psutil.Process(before["pid"]).kill()
    until(lambda: look(board)["pid"] not in (None, before["pid"]))
    assert (look(board)["release"], look(board)["restarts"]) == (good, before["restarts"] + 1)


@slow
def test_a_hung_service_is_restarted(tmp_path, releases):
    env = {"EDGEKIT_WATCHDOG_S": "8"}
    with loopback_board(tmp_path, pythonpath=HOST_PACKAGES, env=env) as board:
        good = send(board, releases.bundles[0], releases.source)["release"]
        hung = look(board)["pid"]
        psutil.Process(hung).suspend()
        until(lambda: look(board)["pid"] not in (None, hung), 120)
        assert look(board)["release"] == good and not psutil.pid_exists(hung)


@slow
def test_a_failed_first_release_leaves_nothing_running(board, releases, tmp_path):
    entry = send(board, decoder_recipe(tmp_path / "bad", releases, "serving and os.abort()"))
    assert (entry["status"], entry["release"], look(board)["launcher_pid"]) == (
        "failed",
        None,
        None,
    )


def test_a_corrupted_upload_is_sent_again(board, releases, monkeypatch):
    real, flips = Link.send, iter([True] * 2)

    def flipping(link, message, payload=b""):
        if "chunk" in message and next(flips, False):
            payload = payload[:-1] + bytes([payload[-1] ^ 1])
        real(link, message, payload)

    monkeypatch.setattr(Link, "send", flipping)
    good = send(board, releases.bundles[0], releases.source)
    assert good["status"] == "running"
    flips = iter([True] * 1000)
    entry = send(board, releases.bundles[1])
    assert (entry["status"], entry["release"]) == ("failed", good["release"])
    assert "keep arriving damaged" in entry["reason"]
    assert all(path.name == sha256_file(path) for path in (board.home / "objects").iterdir())


def test_a_full_disk_is_refused_beforehand_and_nothing_is_lost(board, releases):
    board.home.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", board.home]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        good = send(board, releases.bundles[0], releases.source)["release"]
        with (board.home / "filler").open("wb", buffering=0) as filler, pytest.raises(OSError):
            while True:
                filler.write(bytes(4096))
        assert shutil.disk_usage(board.home).free == 0
        entry = send(board, releases.bundles[1])
        assert (entry["status"], entry["release"]) == ("failed", good)
        assert "too full" in entry["reason"] and entry["bytes_sent"] < 10_000
        assert (look(board)["status"], look(board)["drift"]) == ("running", [])
        assert stop(**board.options)["boards"][0]["status"] == "stopped"
        assert (board.state()["good"], board.state()["stopped"]) == (good, True)
    finally:
        subprocess.run(["umount", "--lazy", board.home], check=True)


@slow
def test_a_board_short_of_memory_pauses_and_the_gap_is_told(board, releases):
    send(board, releases.bundles[0], releases.source)
    (board.sysroot / "proc/meminfo").write_text("MemTotal: 400000 kB\nMemAvailable: 60000 kB\n")
    entry = send(board, releases.bundles[1])
    assert entry["status"] == "running" and entry["gap_s"] > 0
    log = (board.home / "logs/agent.log").read_text()
    assert log.index("launcher stopping") < log.index(f"trying {entry['release']}")


def test_two_deploys_at_once_do_not_mix(board, releases, tmp_path, monkeypatch):
    options, done = options_for(board) | {"source": releases.source, "trial_s": 0.2}, []
    threads = [
        threading.Thread(target=lambda b=bundle: done.extend(deploy(b, **options)["boards"]))
        for bundle in releases.bundles[:2]
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [entry["status"] for entry in done] == ["running", "running"]
    assert [entry["release"] for entry in done] == [board.state()[k] for k in ("previous", "good")]

    monkeypatch.setattr(install, "LOCK_WAIT_S", 0.1)
    with Link(board.board) as other:
        install.lock_board(other)
        entry = send(board, write_recipe(tmp_path / "third", name="third"))
    assert (entry["status"], entry["release"]) == ("failed", done[1]["release"])
    assert "is deploying to this board" in entry["reason"]
