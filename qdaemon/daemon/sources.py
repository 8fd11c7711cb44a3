"""The files whose change makes `qdaemon run --reload` upgrade."""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from qdaemon.model.errors import Misconfigured
from qdaemon.settings import file, include
from qdaemon.settings.schema import Settings
from qdaemon.settings.socket import top_level

_NOT_OURS = {"__pycache__", "node_modules"}


class Sources:
    """They are polled, which also works on the shared folders of containers."""

    def __init__(self, config: str | None) -> None:
        self._config = config and os.path.abspath(config)
        self._roots: set[str] = set()
        self._patterns: object = []
        self.settings: Settings | None = None  # The last that could be read.
        self._read_settings()
        self._seen = self._look()

    def changed(self) -> list[str]:
        """Those that were written, made or removed since the last call."""
        before, self._seen = self._seen, self._look()
        changed = sorted({path for path, _ in before.items() ^ self._seen.items()})
        if self._config in changed or not all(path.endswith(".py") for path in changed):
            self._read_settings()
            self._seen = self._look() | self._seen
        for path in changed:
            _drop_bytecode(Path(path))
        return changed

    def _read_settings(self) -> None:
        with suppress(Misconfigured):  # The daemon says what is wrong.
            if self._config:  # First, since the mistake may be in a file that it includes.
                self._patterns = top_level(self._config).get("include", [])
            self.settings = settings = file.load(self._config)
            lists = [settings.modules, *map(settings.modules_of, settings.queues.values())]
            packages = {module.partition(".")[0] for modules in lists for module in modules}
            self._roots = {*settings.python_path, *(at for each in packages for at in _homes(each))}

    def _look(self) -> dict[str, tuple[int, int]]:
        paths = {path for root in self._roots for path in self._modules_in(root)}
        found = {}
        for path in filter(None, [self._config, *self._included(), *paths]):
            with suppress(OSError):
                stat = os.stat(path)
                found[path] = (stat.st_mtime_ns, stat.st_size)
        return found

    def _included(self) -> list[str]:
        with suppress(Misconfigured):
            return include.files(self._patterns, self._config) if self._config else []
        return []

    def _modules_in(self, root: str) -> Iterator[str]:
        if root.endswith(".py"):
            yield root
        for directory, folders, names in os.walk(root):
            is_state = self.settings and directory == self.settings.state_dir
            if directory != root and (is_state or "pyvenv.cfg" in names):
                folders.clear()
                continue
            folders[:] = [name for name in folders if name.isidentifier() and name not in _NOT_OURS]
            for name in names:
                if name.endswith(".py") and not name.startswith("."):
                    yield os.path.join(directory, name)


def _homes(package: str) -> list[str]:
    """Where one that is installed has its files. Nothing is imported."""
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(package):
            return list(spec.submodule_search_locations or filter(None, [spec.origin]))
    return []


def _drop_bytecode(source: Path) -> None:
    """Python would trust it after an edit that keeps the size, within the same second."""
    if source.suffix == ".py":
        with suppress(OSError):
            for cached in Path(importlib.util.cache_from_source(source)).parent.iterdir():
                if cached.name.startswith(f"{source.stem}."):
                    cached.unlink()
