"""Damage to a simulated host's sysfs and procfs."""

import os
import shutil
from contextlib import contextmanager

JUNK = [b"", b"\n", b"-1\n", b"\xff\xff\xff", b"9" * 5000, b"0x10de\r\n", b": :\n:", "٣".encode()]


@contextmanager
def blocking(path):
    """Reads of this file do not return until the block ends, when it has its content again."""
    content = path.read_bytes()
    path.unlink()
    os.mkfifo(path)
    try:
        yield
    finally:
        writer = os.open(path, os.O_RDWR)
        path.unlink()
        path.write_bytes(content)
        os.close(writer)


def damage(sysfs, chance):
    """Remove one entry, or put junk, a bad link or a folder in its place."""
    entries = sorted(path for root in (sysfs.sys, sysfs.proc) for path in root.glob("*/*/*/**/*"))
    if not entries:
        return
    path = chance.choice(entries)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
    match chance.randrange(4):
        case 0:
            path.write_bytes(chance.choice(JUNK))
        case 1:
            path.symlink_to(chance.choice([path.name, "..", "nowhere"]))
        case 2:
            path.mkdir()
