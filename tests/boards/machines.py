"""Boots the images. Each machine has a real systemd and sshd, and no way out to a network."""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import time

import yaml

from tests.boards.images import PASSWORD, USER


def wait_until(condition, what, seconds=120):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.5)
    return value


def _run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


class Machine:
    """A copy of an image, known to SSH as `board`. Tests look into it as root."""

    def __init__(self, image, folder):
        self.folder, self.root, self.process = folder, folder / "root", None
        self.ssh_config, self.password_file = folder / "ssh_config", folder / "password"
        self.password_file.write_text(PASSWORD)
        _run("cp", "-a", image, self.root)
        host_key = self.root / "etc/ssh/ssh_host_ed25519_key"
        for key in (folder / "key", host_key):
            _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        for home in (self.root / "root", self.root / "home" / USER):
            (home / ".ssh").mkdir(exist_ok=True)
            shutil.copy(folder / "key.pub", home / ".ssh/authorized_keys")
            _run("chown", "-R", f"--reference={home}", home / ".ssh")
        (folder / "known_hosts").write_text(f"* {host_key.with_suffix('.pub').read_text()}")

    def _configure_ssh(self, route):
        self.ssh_config.write_text(
            f"Host board\nHostName 127.0.0.1\nUser {USER}\n{route}\nIdentitiesOnly yes\n"
            f"IdentityFile {self.folder}/key\nUserKnownHostsFile {self.folder}/known_hosts\n"
        )

    def options(self, **variables):
        """The keywords that point a workflow at this machine, as a host with these variables."""
        inventory = self.folder / "inventory.yaml"
        inventory.write_text(yaml.safe_dump({"all": {"hosts": {"board": variables}}}))
        return {"device": "board", "inventory": inventory, "ssh_config": self.ssh_config}

    def flags(self, **variables):
        """The same for a command."""
        options = self.options(**variables).items()
        return [f"--{name.replace('_', '-')}={value}" for name, value in options]

    def attempt(self, script):
        command = ["ssh", "-F", self.ssh_config, "-o", "BatchMode=yes", "-o", "ConnectTimeout=60"]
        return subprocess.run(
            [*command, "root@board", "sh -e"], input=script, capture_output=True, text=True
        )

    def sh(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def _start(self, *command):
        console = self.folder / "console.log"
        with console.open("ab") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

        def booted():
            assert self.process.poll() is None, console.read_text(errors="replace")[-3000:]
            state = self.attempt("systemctl is-system-running --wait").stdout.strip()
            return state in ("running", "degraded")

        wait_until(booted, f"the boot (see {console})", 600)

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.wait(180)


class Container(Machine):
    def __init__(self, image, folder):
        super().__init__(image, folder)
        self.network = f"edgekit-test-{secrets.token_hex(4)}"
        relay = f"ip netns exec {self.network} {image}/bin/busybox nc 127.0.0.1 22"
        self._configure_ssh(f"ProxyCommand {relay}")
        self.binds = []

    def boot(self):
        if not os.path.exists(f"/run/netns/{self.network}"):
            _run("ip", "netns", "add", self.network)
            _run("ip", "-n", self.network, "link", "set", "lo", "up")
        self._start(
            *("systemd-nspawn", "--boot", f"--directory={self.root}", f"--machine={self.network}"),
            *("--register=no", "--keep-unit", "--link-journal=no", "--resolv-conf=off"),
            *("--console=pipe", f"--network-namespace-path=/run/netns/{self.network}"),
            *(f"--bind-ro={bind}" for bind in self.binds),
        )

    def remove(self):
        self.stop()
        subprocess.run(["ip", "netns", "delete", self.network])
        shutil.rmtree(self.root)


class Vm(Machine):
    def __init__(self, image, folder):
        super().__init__(image, folder)
        self.image, self.disk = image, folder / "disk.img"
        _run("mke2fs", "-q", "-t", "ext4", "-d", self.root, self.disk, "4G")
        shutil.rmtree(self.root)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self._configure_ssh(f"Port {self.port}")

    def boot(self):
        self._start(
            *("nice", "qemu-system-aarch64", "-M", "virt", "-accel", "tcg,thread=multi"),
            *("-cpu", "cortex-a72", "-smp", "2", "-m", "2048", "-nographic", "-monitor", "none"),
            *("-kernel", next(self.image.glob("boot/vmlinuz-*"))),
            *("-initrd", self.image / "boot/initrd", "-append", "console=ttyAMA0 quiet"),
            *("-drive", f"file={self.disk},format=raw,if=virtio"),
            *("-netdev", f"user,id=lan,restrict=on,hostfwd=tcp:127.0.0.1:{self.port}-:22"),
            *("-device", "virtio-net-pci,netdev=lan,romfile="),
        )

    def cut_power(self):
        """What the guest had not yet written to its disk is lost."""
        self.stop(signal.SIGKILL)

    def remove(self):
        self.cut_power()
        self.disk.unlink()


@contextlib.contextmanager
def booted(machine):
    try:
        machine.boot()
        yield machine
    finally:
        machine.remove()
