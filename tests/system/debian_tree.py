"""A minimal Debian for the container to boot, made once and cached outside the checkout.

Debian's own packages are only extracted and entered in dpkg's database, which takes a fraction of
the time of installing them. What the tests need of their scripts is in `_SET_UP`.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

# The container has no network, so whatever the packages and the tests need is here already.
_EVERYWHERE = """
    ?essential apt dbus mawk passwd systemd systemd-sysv tzdata usr-is-merged
    python3-aiohttp python3-click python3-croniter python3-h11 python3-jinja2
    python3-prometheus-client python3-rich python3-sdnotify python3-systemd python3-yaml
"""
PACKAGES = {"bookworm": f"{_EVERYWHERE} logrotate python3-venv rpm", "trixie": _EVERYWHERE}

_APT_DIRECTORIES = "etc/apt/apt.conf.d etc/apt/preferences.d var/lib/apt var/lib/dpkg var/cache/apt"
_APT_SETTINGS = """
Dir "{}";
APT::Install-Recommends false;
APT::Sandbox::User root;
Acquire::Languages none;
"""

_SET_UP = """
cp /usr/share/base-passwd/passwd.master /etc/passwd
cp /usr/share/base-passwd/group.master /etc/group
cp /usr/share/libc-bin/nsswitch.conf /etc
ln -s mawk /usr/bin/awk
ln -s which.debianutils /usr/bin/which
ln -s /usr/share/zoneinfo/Etc/UTC /etc/localtime
mkdir -p /etc/apt/preferences.d /var/log/journal
echo force-unsafe-io > /etc/dpkg/dpkg.cfg.d/no-sync
systemd-id128 new > /etc/machine-id
ldconfig
shadowconfig on
systemd-sysusers
python3 -c 'import aiohttp.web, click, croniter, ctypes, h11, jinja2, prometheus_client, sqlite3
import rich.live, rich.progress, rich.table, sdnotify, systemd.journal, tomllib, yaml, zoneinfo'
"""  # That last one leaves the bytecode, which the daemon's user could not write.


def cached_tree(suite: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qdaemon-tests"
    cache.mkdir(parents=True, exist_ok=True)
    tree = cache / f"{suite}-{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]}"
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tree.exists():
            shutil.rmtree(partial := tree.with_suffix(".partial"), ignore_errors=True)
            _bootstrap(suite, partial)
            partial.rename(tree)
    return tree


def _bootstrap(suite: str, tree: Path) -> None:
    (tree / "var/lib/dpkg/info").mkdir(parents=True)
    (tree / "var/lib/dpkg/info/format").write_text("1\n")
    for merged in ("bin", "sbin", "lib", "lib64"):
        (tree / "usr" / merged).mkdir(parents=True)
        (tree / merged).symlink_to(f"usr/{merged}")
    with tempfile.TemporaryDirectory() as downloads:
        entries = [_extract(deb, tree) for deb in _download(suite, Path(downloads))]
    (tree / "var/lib/dpkg/status").write_text("\n".join(entries))
    environment = {"PATH": "/usr/sbin:/usr/bin"}
    subprocess.run(["chroot", tree, "sh", "-ec", _SET_UP], env=environment, check=True)


def _download(suite: str, root: Path) -> list[Path]:
    for directory in _APT_DIRECTORIES.split():
        (root / directory).mkdir(parents=True)
    (root / "var/lib/dpkg/status").touch()
    key = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (root / "etc/apt/sources.list").write_text(f"deb [signed-by={key}] {_mirror()} {suite} main")
    (root / "apt.conf").write_text(_APT_SETTINGS.format(root))
    environment = os.environ | {"APT_CONFIG": str(root / "apt.conf")}
    for command in ("update --error-on=any", f"install --download-only {PACKAGES[suite]}"):
        subprocess.run(["apt-get", "-qq", *command.split()], env=environment, check=True)
    return sorted(root.glob("var/cache/apt/archives/*.deb"))


def _mirror() -> str:
    """The one that this machine's apt uses, if that is Debian's."""
    ask = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return [*subprocess.check_output(ask, text=True).split(), "http://deb.debian.org/debian"][0]


def _extract(deb: Path, tree: Path) -> str:
    """Return its entry for dpkg's status file."""
    control = subprocess.check_output(["dpkg-deb", "--field", deb], text=True)
    unpack = 'dpkg-deb --fsys-tarfile "$0" | tar -xv --keep-directory-symlink --directory "$1"'
    listed = subprocess.check_output(["bash", "-o", "pipefail", "-c", unpack, deb, tree], text=True)
    name, _, architecture = deb.stem.split("_")
    name += f":{architecture}" if "\nMulti-Arch: same" in control else ""
    paths = "".join(f"{path[1:].rstrip('/') or '/.'}\n" for path in listed.splitlines())
    (tree / f"var/lib/dpkg/info/{name}.list").write_text(paths)
    return f"{control}Status: install ok installed\n"
