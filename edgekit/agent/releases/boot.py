"""The first code that a board runs. It arrives as text, on a machine that may have no edgekit.

It finds the host's version of the agent in the board's home, or asks for it.
"""

import json
import os
import sys
import tempfile
import zlib


def say(word: str) -> None:
    text = json.dumps({"boot": word, "python": sys.version.split()[0]}).encode()
    sizes = len(text).to_bytes(4, "big") + bytes(4)
    os.write(1, b"\x00\x1eedgekit" + sizes + text)


def main() -> None:
    if sys.version_info < (3, 6):  # noqa: UP036
        return say("old")
    hello = json.loads(sys.stdin.buffer.readline().decode())
    home = hello["home"] or os.path.expanduser("~/.edgekit")
    tree = os.path.join(home, "trees", hello["agent"])
    archive = None
    try:
        os.stat(tree)
        sys.path.insert(0, tree)
        from edgekit.agent.releases import session
    except Exception:  # missing or damaged
        say("send")
        data = sys.stdin.buffer.read(hello["size"])
        if zlib.crc32(data) != hello["crc"]:
            return say("corrupt")
        # In memory where possible, so that a board with a full disk still answers.
        folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        archive = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        archive.write(data)
        archive.flush()
        sys.path.insert(0, "/dev/fd/" + str(archive.fileno()))
        for name in [name for name in sys.modules if name.split(".")[0] == "edgekit"]:
            del sys.modules[name]
        from edgekit.agent.releases import session
    say("ready")
    session.serve(home, hello["agent"], archive)


if __name__ == "__main__":
    main()
