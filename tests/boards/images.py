"""Builds and caches the Debian images that stand in for boards.

`python -m tests.boards.images container vm` builds them ahead of the tests.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.pythons import CACHE

SUITE = "bookworm"
# About what a board's stock image has: no pip, no NumPy, no OpenCV.
PACKAGES = [
    *("systemd", "systemd-sysv", "dbus", "dbus-user-session", "libpam-systemd"),
    *("openssh-server", "sudo", "procps", "busybox-static", "python3", "python3-apt"),
]
USER, PASSWORD = "pi", "raspberry"
BOOT_MODULES = ["virtio_pci", "virtio_blk", "virtio_net", "crc32c_generic", "ext4"]

STOCK = f"""
useradd --create-home --shell /bin/bash --groups sudo {USER}
echo {USER}:{PASSWORD} | chpasswd
echo '127.0.0.1 localhost board' > /etc/hosts
echo board > /etc/hostname
: > /etc/resolv.conf
rm -f /etc/ssh/ssh_host_*
systemctl mask apt-daily.timer apt-daily-upgrade.timer getty.target
"""

# The kernel is unpacked and not installed: under emulation, initramfs-tools takes minutes.
UNPACK_KERNEL = """set -e
cd "$1/tmp"
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
apt-get download "$(apt-cache depends linux-image-arm64 | sed -n 's/ *Depends: //p')"
dpkg-deb --fsys-tarfile linux-image-*.deb |
  tar -x -C .. --keep-directory-symlink --exclude=./usr --exclude=gpu --exclude=wireless \\
    --exclude=ethernet --exclude=sound --exclude=scsi --exclude=infiniband
"""
BOOT = f"""
version=$(ls /lib/modules)
depmod "$version"
mkdir -p /tmp/initrd && cd /tmp/initrd && mkdir dev root
cp /bin/busybox .
{{
  echo '#!/busybox sh'
  modprobe -S "$version" --all --show-depends {" ".join(BOOT_MODULES)} |
    awk '$1 == "insmod" && !seen[$2]++ {{ print $2 }}' |
    while read -r module; do cp "$module" . && echo "/busybox insmod /${{module##*/}}"; done
  echo '/busybox mount -t devtmpfs dev /dev'
  echo 'until /busybox mount -t ext4 /dev/vda /root; do /busybox sleep 0.2; done'
  echo 'exec /busybox switch_root /root /sbin/init'
}} > init
chmod +x init
find . | busybox cpio -o -H newc > /boot/initrd
cd / && rm -r /tmp/*
echo vivid > /etc/modules-load.d/camera.conf
echo 'options vivid n_devs=1 node_types=0x1' > /etc/modprobe.d/camera.conf
printf '[Match]\\nType=ether\\n[Network]\\nAddress=10.0.2.15/24\\n' \
> /etc/systemd/network/lan.network
systemctl enable systemd-networkd
systemctl mask systemd-networkd-wait-online.service
"""


def need(*programs):
    """Root and these programs. Their absence skips a test, or in CI fails it."""
    missing = [program for program in programs if not shutil.which(program)]
    if os.geteuid() != 0 or missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs root and {programs}")


def mirror():
    """Debian's archive as this machine's apt knows it, or nothing, for mmdebstrap's default."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    found = subprocess.run(query, capture_output=True, text=True).stdout.split()
    return found[:1]


def _inside(script):
    return f"""chroot "$1" sh -e <<'END'\n{script}\nEND"""


def _bootstrap(name, options, hooks):
    options = ["--variant=apt", f"--include={','.join(PACKAGES)}", *options]
    options += [f"--dpkgopt=path-exclude=/usr/share/{part}/*" for part in ("doc", "man", "locale")]
    options += [f"--customize-hook={hook}" for hook in hooks]
    digest = hashlib.sha256(repr([SUITE, options]).encode()).hexdigest()[:12]
    root = CACHE / "images" / f"{name}-{digest}"
    root.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{root}.lock"):
        if not root.exists():
            partial = Path(f"{root}.partial")
            subprocess.run(["rm", "-rf", "--one-file-system", partial], check=True)
            # In a mount namespace of its own, a build that is killed leaves no mounts behind.
            command = ["unshare", "--mount", "mmdebstrap", *options]
            command += [
                "--dpkgopt=force-unsafe-io",
                SUITE,
                partial,
                *(f"deb {uri} {SUITE} main" for uri in mirror()),
            ]
            subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
            partial.rename(root)
    return root


def container_root():
    """A root file system for this machine's own architecture."""
    need("mmdebstrap", "systemd-nspawn", "ip")
    return _bootstrap("container", [], [_inside(STOCK)])


def _emulate_arm64():
    folder = Path("/proc/sys/fs/binfmt_misc")
    if not (folder / "register").exists():
        subprocess.run(["mount", "-t", "binfmt_misc", "binfmt_misc", folder], check=True)
    if not (folder / "qemu-aarch64").exists():
        (folder / "register").write_text(Path("/usr/lib/binfmt.d/qemu-aarch64.conf").read_text())


def vm_root():
    """An arm64 root file system, with a kernel and an initrd in /boot."""
    need("mmdebstrap", "qemu-system-aarch64", "qemu-aarch64-static", "mke2fs")
    _emulate_arm64()
    options = ["--architectures=arm64", "--include=udev,kmod", "--skip=check/qemu"]
    hooks = [_inside(STOCK), UNPACK_KERNEL, _inside(BOOT)]
    return _bootstrap("vm", options, hooks)


if __name__ == "__main__":
    for kind in sys.argv[1:]:
        print({"container": container_root, "vm": vm_root}[kind]())
