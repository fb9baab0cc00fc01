"""Rollouts to loopback boards, beside an Ansible playbook that copies the same files.

Every board is a real sshd and a real agent on this machine. They borrow its NumPy, OpenCV and
onnxruntime, so no wheels travel. Run as ``python -m benchmarks.fleet [--small]``.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.common import Goal, show
from edgekit.workflows.build import build
from tests.fleet.releases import messages, options_for
from tests.support.models import color_classifier, write_color_pictures, write_recipe
from tests.support.servers import until
from tests.support.sshd import HOST_PACKAGES, Loopback, loopback_board

WIDTH = 8192  # channels, which make the model about 1 MB


class Run(NamedTuple):
    boards: list[dict[str, Any]]
    seconds: float
    cpu_seconds: float
    peak_mb: float

    def count(self, status: str) -> int:
        return sum(board["status"] == status for board in self.boards)


def deploy(bundle: Path, boards: list[Loopback], source: str) -> Run:
    """The real command with its defaults, in a process of its own."""
    words = [f"--{key.replace('_', '-')}={value}" for key, value in options_for(*boards).items()]
    command = [sys.executable, "-m", "edgekit", "deploy", bundle, "--source", source, "--json"]
    started, peak, cpu = time.perf_counter(), 0, 0.0
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        host = psutil.Popen([*command, *words], stdout=out, stderr=errors)
        while host.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak, cpu = max(peak, host.memory_info().rss), sum(host.cpu_times()[:4])
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        out.seek(0)
        errors.seek(0)
        if host.returncode:
            print(errors.read().decode()[-2000:], file=sys.stderr)
        return Run(json.load(out)["boards"], seconds, cpu, peak / 1e6)


def ansible_seconds(bundle: Path, boards: list[Loopback], folder: Path) -> float:
    """Its second run, which changes nothing: no facts, pipelining, and connections kept open."""
    options = options_for(*boards)
    copy = {"src": f"{bundle}/", "dest": f"{folder}/copies/{{{{ inventory_hostname }}}}/"}
    variables = {
        "ansible_python_interpreter": sys.executable,
        "ansible_remote_tmp": f"{folder}/remote/{{{{ inventory_hostname }}}}",
    }
    play = {"hosts": "fleet", "gather_facts": False, "vars": variables, "tasks": [{"copy": copy}]}
    (folder / "play.yaml").write_text(json.dumps([play]))
    settings = {
        "ANSIBLE_HOME": str(folder / "ansible"),
        "ANSIBLE_PIPELINING": "1",
        "ANSIBLE_FORKS": "10",
        "ANSIBLE_TIMEOUT": "120",
        "ANSIBLE_SSH_COMMON_ARGS": f"-F {options['ssh_config']}",
    }
    command = [Path(sys.executable).with_name("ansible-playbook"), "-i", options["inventory"]]
    for _ in range(2):
        started = time.perf_counter()
        done = subprocess.run(
            [*command, folder / "play.yaml"],
            env=os.environ | settings,
            input="",
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
    assert done.stdout.count("changed=0") == len(boards), done.stdout
    return time.perf_counter() - started


@contextlib.contextmanager
def fleet(folder: Path, count: int) -> Iterator[list[Loopback]]:
    with contextlib.ExitStack() as stack:
        boards = (loopback_board(folder, f"b{n}", pythonpath=HOST_PACKAGES) for n in range(count))
        yield [stack.enter_context(board) for board in boards]


def one_board(folder: Path, old: Path, new: Path, pictures: Path) -> list[Goal]:
    with fleet(folder, 1) as boards:
        deploy(old, boards, f"{pictures}#fps=30")
        (entry,) = deploy(new, boards, f"{pictures}#fps=30").boards
        seen = until(lambda: messages(boards[0]))
    times = {
        is_new: [m["captured_at"] for m in seen if (m["release"] == entry["release"]) == is_new]
        for is_new in (False, True)
    }
    model = (new / "model.onnx").stat().st_size
    answers = sum(path.stat().st_size for path in new.glob("reference/*.npz"))
    note = f"{entry['bytes_sent']:,} bytes for a model of {model:,}"
    return [
        Goal(
            "New weights: sent, less answers, over the model",
            (entry["bytes_sent"] - answers) / model,
            most=1.05,
            note=note,
        ),
        Goal(
            "An update's gap in the results", min(times[True]) - max(times[False]), most=2, unit="s"
        ),
    ]


def many_boards(
    folder: Path, bundle: Path, source: str, few: int, some: int, many: int
) -> list[Goal]:
    with fleet(folder / "few", few) as boards:
        small = deploy(bundle, boards, source)
    with fleet(folder / "many", many) as boards:
        large = deploy(bundle, boards, source)
        logs = [(board.home / "logs/agent.log").read_text() for board in boards]
        again = deploy(bundle, boards, source)
        after = [(board.home / "logs/agent.log").read_text() for board in boards]
        restarted = sum(a != b for a, b in zip(logs, after, strict=True))
        for board in boards[some:]:
            board.power_off()
        ours = deploy(bundle, boards[:some], source)
        theirs = ansible_seconds(bundle, boards[:some], folder)
    assert small.count("running") == few and ours.count("unchanged") == some

    def scaling(what: str, key: str, unit: str) -> Goal:
        low, high = getattr(small, key), getattr(large, key)
        note = f"{high:.1f} against {low:.1f} {unit}"
        return Goal(f"{what} at {many} boards over that at {few}", high / low, most=10, note=note)

    return [
        Goal(f"Boards lost of {many}", many - large.count("running"), most=0, unit=""),
        scaling("Time", "seconds", "s"),
        scaling("The host's CPU time", "cpu_seconds", "s"),
        scaling("The host's memory", "peak_mb", "MB"),
        Goal(
            "Unchanged: sent to a board",
            max(b["bytes_sent"] for b in again.boards) / 1e3,
            most=20,
            unit="kB",
        ),
        Goal(
            "Unchanged: boards restarted",
            restarted + many - again.count("unchanged"),
            most=0,
            unit="",
        ),
        Goal(
            f"Unchanged, {some} boards: faster than Ansible",
            theirs / ours.seconds,
            least=3,
            note=f"{ours.seconds:.1f} s against {theirs:.1f} s",
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="3 boards, to see that it runs")
    sizes = (1, 2, 3) if parser.parse_args().small else (5, 20, 50)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        pictures = write_color_pictures(folder / "pictures", each=1)
        models = (color_classifier(size=8, seed=seed, width=WIDTH) for seed in (0, 1))
        old, new = (build(write_recipe(folder / "recipe", model)).bundle for model in models)
        goals = one_board(folder / "one", old, new, pictures)
        # Two frames a second: fifty agents share this machine with the host.
        goals += many_boards(folder, old, f"{pictures}#fps=2", *sizes)
    show("Rollouts", goals)


if __name__ == "__main__":
    main()
