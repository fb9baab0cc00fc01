import contextlib
import json
import shutil
import ssl
import subprocess
import time
import types

import numpy as np
import pytest

from edgekit.agent.sinks import mqtt
from edgekit.agent.sinks.outbox import MOST_MESSAGES, Outbox
from edgekit.agent.sinks.sink import Message
from tests.support import servers
from tests.support.servers import until


@pytest.fixture
def outbox(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(**settings):
            made = Outbox(json.loads(json.dumps(settings, default=str)), str(tmp_path))
            made.start()
            stack.callback(finish, made)
            return made

        yield start


def finish(box):
    box.close()
    box.join(time.monotonic() + 60)


def put(box, frames, **fields):
    for frame in frames:
        box.put(Message({"board": "door", "camera": "a/b", "frame": frame, **fields}))


def frames_in(*paths):
    return [json.loads(line)["frame"] for path in paths for line in path.read_text().splitlines()]


def test_jsonl_rotates_within_its_bound(outbox, tmp_path):
    box = outbox(jsonl="r.jsonl", max_mb=0.001, keep=2)
    put(box, range(500))
    finish(box)
    files = sorted((tmp_path / "results").iterdir(), reverse=True)
    assert [file.name for file in files] == ["r.jsonl.2", "r.jsonl.1", "r.jsonl"]
    assert all(file.stat().st_size <= 1000 for file in files)
    kept = frames_in(*files)
    assert kept == list(range(500 - len(kept), 500))


def test_jsonl_mends_a_cut_line_and_leaves_a_full_disk_alone(outbox, tmp_path, monkeypatch):
    path = tmp_path / "r.jsonl"
    path.write_text('{"frame": 0}\n{"fra')
    box = outbox(jsonl=path)
    put(box, [1], mask=np.zeros((4, 4), np.uint8))
    until(lambda: box.sent == 1)
    assert json.loads(path.read_text().splitlines()[2])["mask"].startswith("data:image/png")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=1 << 20))
    put(box, [3])
    until(lambda: "nearly full" in box.error)
    assert (box.dropped, len(path.read_text().splitlines())) == (1, 3)


class Hook(servers.Quiet):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status
        if status == 200:
            self.server.got.append((body["frame"], self.path, self.headers["Authorization"]))
        self.answer(status, Content_Length="0")
        self.close_connection = body["frame"] % 7 == 0  # without saying so


def test_a_dead_webhook_keeps_the_newest_and_counts_the_rest(outbox):
    with servers.http_server(Hook, status=503, got=[]) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        box = outbox(webhook=f"{url}/T0/secret?a=1", headers={"Authorization": "Bearer t"})
        put(box, [0])
        until(lambda: "HTTP 503" in box.error)
        put(box, range(1, 3001))
        assert (box.dropped, box.status()["queued"]) == (3000 - MOST_MESSAGES, MOST_MESSAGES + 1)
        server.status = 200
        until(lambda: box.sent == MOST_MESSAGES + 1)
        assert [got[0] for got in server.got] == [0, *range(3001 - MOST_MESSAGES, 3001)]
        assert server.got[0][1:] == ("/T0/secret?a=1", "Bearer t")
        server.status = 404
        put(box, [1, 2])
        until(lambda: box.dropped == 3002 - MOST_MESSAGES)
        assert (box.state, box.target) == ("refusing", url)


def test_large_results_are_bounded_by_their_size(tmp_path):
    box = Outbox({"jsonl": "r.jsonl"}, str(tmp_path))
    put(box, range(100), outputs={"x": np.zeros(1 << 20, np.uint8)})
    assert (box.status()["queued"], box.dropped) == (7, 93)


def test_a_webhook_checks_the_servers_certificate(outbox, tmp_path):
    cert, key = servers.certificate(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    with servers.http_server(Hook, tls, status=200, got=[]) as server:
        url = f"https://u:p@127.0.0.1:{server.server_port}/"
        trusting, wary = outbox(webhook=url, ca=cert), outbox(webhook=url)
        put(trusting, [1])
        put(wary, [2])
        until(lambda: trusting.sent and "CERTIFICATE_VERIFY_FAILED" in wary.error)
        assert server.got == [(1, "/", "Basic dTpw")]


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_mqtt_over_tls_outlasts_its_broker(outbox, tmp_path, qos):
    port, login, tls = servers.free_port(), ("cam", "p@ss"), servers.certificate(tmp_path)
    box = outbox(mqtt=f"mqtts://cam:p%40ss@127.0.0.1:{port}", ca=tls[0], qos=qos, retain=True)

    def retained():
        command = [servers.program("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(port), "-v"]
        command += ["-u", login[0], "-P", login[1], "--cafile", tls[0], "-t", "#", "-C", "1"]
        topic, text = subprocess.check_output(command, text=True, timeout=60).split()
        return topic, json.loads(text)["frame"]

    for last in (49, 99):
        until(lambda: box.state == "retrying")
        put(box, range(last - 49, last + 1))
        with servers.mosquitto(tmp_path, port, login, tls):
            until(lambda last=last: retained() == ("edgekit/door/a_b", last))
            until(lambda last=last: box.sent == last + 1)
    assert (box.dropped, box.target) == (0, f"mqtts://127.0.0.1:{port}")


def test_mqtt_names_a_wrong_password_and_an_unknown_certificate(outbox, tmp_path):
    port, tls = servers.free_port(), servers.certificate(tmp_path)
    with servers.mosquitto(tmp_path, port, ("cam", "right"), tls):
        wrong = outbox(mqtt=f"mqtts://cam:wrong@127.0.0.1:{port}/t", ca=tls[0])
        wary = outbox(mqtt=f"mqtts://cam:right@127.0.0.1:{port}/t")
        until(lambda: "refuses the login" in wrong.error and "CERTIFICATE" in wary.error)


@pytest.mark.parametrize(("link_s", "arrives"), [(1, True), (10**6, False)])
def test_mqtt_waits_for_a_slow_link_and_not_for_a_dead_one(monkeypatch, link_s, arrives):
    class Link:
        """A client on which each message takes `link_s`, by a clock of its own."""

        now = queued = 0

        def publish(self, *message):
            self.queued += 1
            due = self.queued * link_s
            return types.SimpleNamespace(rc=0, is_published=lambda: self.now >= due)

        def loop(self, wait_s):
            self.now += wait_s

    sink = mqtt.Mqtt({"mqtt": "mqtt://127.0.0.1"}, "")
    link = sink._client = Link()
    monkeypatch.setattr(mqtt, "time", types.SimpleNamespace(monotonic=lambda: link.now))
    with contextlib.nullcontext() if arrives else pytest.raises(TimeoutError):
        sink.send([Message({"board": "door", "camera": "a"})] * 100)
    assert link.now == (100 if arrives else 5.25)


FUNCTION = """
import json, os

def handle(message):
    print("users print")
    if message["frame"] == 1:
        raise ValueError("not\\nthis one")
    if message["frame"] == 3:
        os._exit(9)
    with open(os.path.join(os.path.dirname(__file__), "got"), "a") as file:
        print(json.dumps(message), file=file)
"""


def test_a_users_function_may_raise_or_crash(outbox, tmp_path):
    (tmp_path / "mine.py").write_text(FUNCTION)
    box = outbox(python=tmp_path / "mine.py", function="handle")
    put(box, [0, 1])
    until(lambda: box.error == "ValueError: not this one (mine.py, line 7)")
    put(box, [2, 3, 4])
    until(lambda: box.sent == 3)
    assert (frames_in(tmp_path / "got"), box.dropped, box.state) == ([0, 2, 4], 2, "ok")
