"""One HTTP request to the agent, over any stream: its unix socket, or an SSH channel to that."""

from typing import Any, Tuple


def exchange(stream: Any, path: str, method: str = "GET") -> Tuple[int, bytes]:
    """The status and the body. `stream` has ``sendall`` and ``recv``, and serves one request."""
    stream.sendall(f"{method} {path} HTTP/1.0\r\n\r\n".encode())
    head, _, body = b"".join(iter(lambda: stream.recv(1 << 16), b"")).partition(b"\r\n\r\n")
    if not head.startswith(b"HTTP/") or b"Content-Length: %d\r" % len(body) not in head + b"\r":
        raise ConnectionError("the agent closed the connection")
    return int(head.split()[1]), body
