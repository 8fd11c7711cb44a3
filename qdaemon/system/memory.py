"""How much memory processes hold, read from /proc, so with no need of cgroups. Any thread may call.

What counts is what the kernel cannot take back: anonymous and shared memory, in RAM or in swap.
Mapped files do not count, and a page that several processes share is split among them.
"""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress

from qdaemon.system import marks, processes

Tree = dict[int, int | None]  # Pids, each with its parent's if that is in the tree too.

_WHOLE = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.MULTILINE)
_SHARE = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.MULTILINE)
_UNREADABLE = (FileNotFoundError, ProcessLookupError, PermissionError)


def of_tree(*roots: int) -> int:
    """The bytes that these processes and their descendants hold. It takes some ms for each GB."""
    return _held_by(_tree(roots))


def of_children() -> int:
    """The bytes held by all that this process has started, even what has detached itself."""
    marked = processes.census(time.monotonic()).with_mark.items()
    detached = [pid for mark, pids in marked if marks.is_ours(mark) for pid in pids]
    tree = _tree([os.getpid(), *detached])
    del tree[os.getpid()]
    return _held_by(tree)


def estimate(roots: Iterable[int], limit: int) -> int:
    """As `of_tree`, but quick while that is within the limit, when it may be too high."""
    tree = _tree(roots)
    at_most = sum(map(_whole, tree))
    return at_most if at_most <= limit else _held_by(tree)


def _tree(roots: Iterable[int]) -> Tree:
    tree: Tree = dict.fromkeys(roots)
    pending = list(tree)
    while pending:
        for child in _children(parent := pending.pop()):
            if child not in tree:
                pending.append(child)
            tree[child] = parent
    return tree


def _children(pid: int) -> list[int]:
    return [int(child) for each in _threads(pid) for child in _read(f"{each}/children").split()]


def _held_by(tree: Tree) -> int:
    return sum(_share(pid) for pid, parent in tree.items() if not _borrows(pid, parent))


def _borrows(pid: int, parent: int | None) -> bool:
    """Between `vfork` and `exec`, a child shows all of its parent's memory as its own."""
    return parent is not None and _read(f"/proc/{pid}/statm") == _read(f"/proc/{parent}/statm")


def _whole(pid: int) -> int:
    """With every shared page counted in full."""
    sizes = _WHOLE.findall(_read(f"/proc/{pid}/status"))
    if not sizes:  # Its first thread may have ended, and left the memory to the others.
        sizes = max((_WHOLE.findall(_read(f"{each}/status")) for each in _threads(pid)), default=[])
    return 1024 * sum(map(int, sizes))


def _share(pid: int) -> int:
    sizes = _SHARE.findall(_read(f"/proc/{pid}/smaps_rollup"))
    # Those of a setuid program, for one, are closed to us.
    return 1024 * sum(map(int, sizes)) if len(sizes) == 3 else _whole(pid)


def _threads(pid: int) -> list[str]:
    with suppress(*_UNREADABLE):
        return [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]
    return []


def _read(path: str) -> bytes:
    with suppress(*_UNREADABLE), open(path, "rb", buffering=0) as file:
        return file.read()
    return b""
