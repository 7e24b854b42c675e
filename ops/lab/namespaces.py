"""A network and disks of our own, in Linux namespaces that end with our processes, however those end."""

import ctypes
import errno
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ops.lab.nats import Place

_CLONE_NEWNS = 0x00020000
_CLONE_NEWNET = 0x40000000
_NAMES = Path("/run/netns")
_SUBNET = "10.77.0"
_PAGE = 4096


def _run(*command: object) -> None:
    words = [str(word) for word in command]
    try:
        subprocess.run(words, check=True, capture_output=True, text=True)
    except subprocess.CalledProcessError as error:
        raise CtrlflowError("lab-failed", f"`{' '.join(words)}` failed: {error.stderr.strip()}") from None


class Sandbox:
    """Making one moves this process, for good, away from the machine's interfaces, routes and mounts.

    It must be made before any thread is. Without root it raises `not-permitted`, and changes nothing.
    """

    address = f"{_SUBNET}.1"

    def __init__(self) -> None:
        if sys.platform != "linux" or not (shutil.which("ip") and shutil.which("mount")):
            raise CtrlflowError("not-permitted", "it needs Linux, with `ip` and `mount` on PATH")
        if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS | _CLONE_NEWNET):
            cause = os.strerror(ctypes.get_errno())
            raise CtrlflowError("not-permitted", f"it needs root, to make namespaces ({cause})")
        _run("mount", "--make-rprivate", "/")
        # The hosts' names are then in our mounts alone, so that not even kill -9 leaves one behind.
        _NAMES.mkdir(exist_ok=True)
        _run("mount", "-t", "tmpfs", "tmpfs", _NAMES)
        _run("ip", "link", "set", "lo", "up")
        for bridge in ("near", "far"):
            _run("ip", "link", "add", "name", bridge, "up", "type", "bridge")
        # A bridge would otherwise take the hardware address of a port, and change it when that port leaves.
        _run("ip", "link", "set", "near", "address", "02:00:00:00:00:01")
        _run("ip", "address", "add", f"{self.address}/24", "dev", "near")
        self._cables: dict[Place, str] = {}

    def add_host(self) -> Place:
        number = len(self._cables) + 2
        name, cable = f"ctrlflow-lab-{secrets.token_hex(4)}-{number}", f"host{number}"
        place = Place(f"{_SUBNET}.{number}", ("ip", "netns", "exec", name))
        _run("ip", "netns", "add", name)
        _run("ip", "link", "add", "name", cable, "type", "veth", "peer", "name", "eth0", "netns", name)
        _run("ip", "link", "set", cable, "master", "near", "up")
        _run("ip", "-n", name, "address", "add", f"{place.address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            _run("ip", "-n", name, "link", "set", device, "up")
        self._cables[place] = cable
        return place

    @contextmanager
    def partition(self, hosts: Collection[Place]) -> Iterator[None]:
        """They reach only each other. Packets to and from the rest vanish, and no connection is reset."""
        for host in hosts:
            _run("ip", "link", "set", self._cables[host], "master", "far")
        try:
            yield
        finally:
            for host in hosts:
                _run("ip", "link", "set", self._cables[host], "master", "near")

    @contextmanager
    def disk(self, folder: Path, size: int) -> Iterator["Disk"]:
        """A file system in memory, mounted on the folder."""
        _run("mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "tmpfs", folder)
        try:
            yield Disk(folder, size)
        finally:
            _run("umount", "--lazy", folder)


class Disk:
    def __init__(self, folder: Path, size: int) -> None:
        self._folder = folder
        self._size = size
        self._ballast = folder / "ballast"

    @contextmanager
    def full(self) -> Iterator[None]:
        """Shrinking it first spares the memory that filling all of it would take."""
        self._resize(shutil.disk_usage(self._folder).used + 16 * 1024 * 1024)
        try:
            self.top_up()
            yield
        finally:
            self._resize(self._size)
            self._ballast.unlink()

    def top_up(self) -> None:
        """Take whatever room there is."""
        with self._ballast.open("ab", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(64 * _PAGE))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def _resize(self, size: int) -> None:
        _run("mount", "-o", f"remount,size={size}", self._folder)
