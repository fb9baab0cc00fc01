import argparse
import contextlib
import os
import signal
import sys
import time

from edgekit.cli.arguments import add_device
from edgekit.cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1; default: a free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def run(args: argparse.Namespace) -> None:
    import webbrowser

    from edgekit.workflows.watch import watch

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    lookup = {"inventory": args.inventory, "ssh_config": args.ssh_config}
    with watch(device=args.device, port=args.port, **lookup) as url:
        # Without a desktop, webbrowser would take over the terminal with a text browser.
        desktop = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
        with contextlib.suppress(KeyboardInterrupt):
            if args.json:
                print_json({"url": url})
            else:
                print(f"Watching {args.device} at {url}\nPress Ctrl-C to stop.", flush=True)
            if desktop and not (args.no_browser or args.json):
                webbrowser.open(url)
            while True:
                time.sleep(0.2)  # an endless wait would miss a Ctrl-C that another thread took
