"""Writes what happened on each host as JSON, for `edgekit provision`."""

import json
import os
from collections import defaultdict

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "edgekit_outcome"
    CALLBACK_NEEDS_ENABLED = True

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.hosts = defaultdict(lambda: {"changes": [], "notes": []})

    def _parts(self, result):
        # These three became public in ansible-core 2.19.
        host, task, values = (
            getattr(result, name if hasattr(result, name) else f"_{name}")
            for name in ("host", "task", "result")
        )
        return self.hosts[host.get_name()], task, values

    def v2_runner_on_ok(self, result):
        host, task, values = self._parts(result)
        if values.get("changed"):
            host["changes"].append(task.name)
        if "note" in task.tags:
            host["notes"].append(str(values["msg"]))
        if "edgekit_board" in values.get("ansible_facts", {}):
            host["profile"] = values["ansible_facts"]["edgekit_board"]["name"]

    def v2_runner_on_failed(self, result, ignore_errors=False):
        host, task, values = self._parts(result)
        values = next((item for item in values.get("results", ()) if item.get("failed")), values)
        said = [str(values.get(key) or "").strip() for key in ("msg", "stderr", "module_stderr")]
        step = [] if task.action.endswith((".fail", ".assert")) else [f"{task.name}:"]
        host.setdefault("error", " ".join(filter(None, step + said)))
        host.setdefault("old_python", "old_python" in task.tags)

    def v2_runner_on_unreachable(self, result):
        host, _, values = self._parts(result)
        host.update(error=str(values.get("msg", "")).strip(), unreachable=True)

    def v2_playbook_on_stats(self, stats):
        with open(os.environ["EDGEKIT_OUTCOME"], "w") as file:
            json.dump(self.hosts, file)
