"""SQLite's disks: one that can be filled to its last block, and one that can lose its power."""

import ctypes
import fcntl
import os
import shutil
import sqlite3
import struct
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from qdaemon.journal.sqlite.write_lock import WriteLock

_EXT4_IOC_SHUTDOWN, _WITHOUT_LOG_FLUSH = 0x8004587D, 2
_WRITE_AND_WAIT = 7  # All of sync_file_range's flags.
_PAGE = 4096


def mount_memory(path, megabytes):
    path.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "disk", path], check=True)


def unmount(path):
    subprocess.run(["umount", "--lazy", path], check=True)


class Disk:
    def __init__(self, path, megabytes):
        self.path = path
        self.journal = path / "state" / "journal.db"
        mount_memory(path, megabytes)

    def close(self):
        unmount(self.path)

    @contextmanager
    def connect(self):
        """With the lock that the daemon's own writers take."""
        with closing(WriteLock(str(self.journal))) as lock:
            lock.acquire(timeout=60)
            with closing(sqlite3.connect(self.journal, 1, isolation_level=None)) as db:
                yield db

    def damage(self):
        """What is wrong with the journal's file."""
        with self.connect() as db:
            return [line for (line,) in db.execute("PRAGMA integrity_check") if line != "ok"]

    def save(self, directory):
        for file in self.journal.parent.glob("journal.db*"):
            shutil.copy(file, directory)

    @contextmanager
    def full(self):
        # Otherwise the daemon would go on for long in the space that its WAL already has.
        with self.connect() as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        ballast = self.path / "ballast"
        with open(ballast, "wb") as file:
            while blocks := (free := os.statvfs(self.path)).f_bavail:
                with suppress(OSError):  # The daemon took some in the meantime.
                    end = os.fstat(file.fileno()).st_size
                    os.posix_fallocate(file.fileno(), end, max(blocks - 64, 1) * free.f_frsize)
        try:
            yield
        finally:
            ballast.unlink()


class Image(Disk):
    """ext4 in a file of its own. The file is in memory, so a real disk's queue delays nothing."""

    def __init__(self, path, megabytes):
        self.path = path
        self.journal = path / "state" / "journal.db"
        self._file = path.with_name("image") / "ext4"
        path.mkdir()
        mount_memory(self._file.parent, megabytes + 1)
        make = ["mkfs.ext4", "-q", "-b", str(_PAGE), self._file, f"{megabytes}m"]
        subprocess.run(make, stdout=subprocess.DEVNULL, check=True)
        self._mount()

    def close(self):
        unmount(self.path)
        unmount(self._file.parent)

    def write_some_pages(self, chance):
        """As the kernel may at any time: in no order, and with no promise about the rest."""
        write_out = ctypes.CDLL(None).sync_file_range
        write_out.argtypes = [ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint]
        for path in (self.journal, self.journal.with_name("journal.db-wal")):
            with suppress(FileNotFoundError), open(path, "rb") as file:
                for offset in range(0, path.stat().st_size, _PAGE):
                    if chance.random() < 0.5:
                        write_out(file.fileno(), offset, _PAGE, _WRITE_AND_WAIT)

    def cut_power(self):
        """What has not reached the image by now never will."""
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # The call shuts down whatever file system it is given.
            if _file_behind(descriptor) != self._file.resolve():
                raise RuntimeError(f"{self.path} is not on {self._file}")
            fcntl.ioctl(descriptor, _EXT4_IOC_SHUTDOWN, struct.pack("I", _WITHOUT_LOG_FLUSH))
        finally:
            os.close(descriptor)

    def restore_power(self):
        """False while a process still has a file open."""
        if subprocess.run(["umount", self.path], stderr=subprocess.DEVNULL).returncode:
            return False
        self._mount()
        return True

    def _mount(self):
        # By default ext4 would save everything every five seconds, and so hide a missing sync.
        subprocess.run(["mount", "-o", "loop,commit=600", self._file, self.path], check=True)


def _file_behind(descriptor):
    """The image that this descriptor's file system is in, if it is in one."""
    device = os.fstat(descriptor).st_dev
    loop = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/loop/backing_file")
    return Path(loop.read_text().removesuffix("\n")) if loop.exists() else None
