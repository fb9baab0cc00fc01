"""A board's `sitecustomize`: SIGKILL just before the Nth change to the file system.

``~/kill.json`` names the `role` and `at`. ``~/killed`` then names the step that was not taken.
"""

import json
import os
import signal

STEPS = ("fsync", "link", "mkdir", "rename", "replace", "rmdir", "symlink", "unlink")
ORDER, NOTE = os.path.expanduser("~/kill.json"), os.path.expanduser("~/killed")
taken = []


def deadly(name, real, role):
    def step(*args, **options):
        if os.path.exists(ORDER) and not os.path.exists(NOTE):
            with open(ORDER) as file:
                order = json.load(file)
            taken.append(order)
            if order["role"] == role and taken.count(order) == order["at"]:
                with open(NOTE, "w") as file:
                    file.write(f"{name}{args}")
                os.kill(os.getpid(), signal.SIGKILL)
        return real(*args, **options)

    return step


def arm():
    with open("/proc/self/cmdline") as file:
        command = file.read()
    for role, sign in (("launcher", "releases.launcher"), ("installer", "exec(sys.stdin")):
        for name in STEPS if sign in command else ():
            setattr(os, name, deadly(name, getattr(os, name), role))


if __name__ == "sitecustomize":
    arm()
