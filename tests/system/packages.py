"""Builds the packages as a user does, from a copy of the checkout, and their other releases."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from qdaemon import __version__

CHECKOUT = Path(__file__).parents[2]
FIRST_RELEASE = "d4acbe6"
NEXT_VERSION = f"{__version__}.1"

_MODULES = "usr/lib/python3/dist-packages/qdaemon"


def git(directory: Path, *arguments: str, **environment: str) -> str:
    identity = ["-c", "user.name=Tests", "-c", "user.email=tests@qdaemon.invalid"]
    command = ["git", "-C", directory, *identity, "-c", "commit.gpgSign=false", *arguments]
    return subprocess.check_output(command, text=True, env=os.environ | environment).strip()


def commit_all(directory: Path, **environment: str) -> None:
    git(directory, "init", "--quiet")
    git(directory, "add", "--all")
    git(directory, "commit", "--quiet", "--message=Sources", **environment)


def copy_sources(target: Path) -> Path:
    skipped = shutil.ignore_patterns(".*", "__pycache__", "build", "dist", "tests")
    shutil.copytree(CHECKOUT, target, symlinks=True, ignore=skipped, dirs_exist_ok=True)
    commit_all(target)
    return target


def export_first_release(target: Path) -> Path:
    git(CHECKOUT, "archive", f"--output={target}/sources.tar", FIRST_RELEASE)
    subprocess.run(["tar", "--extract", "--file=sources.tar"], cwd=target, check=True)
    return target


def build(sources: Path, kind: str) -> Path:
    """Run `make deb` or `make rpm`, and return the package."""
    quickly = {"DPKG_DEB_COMPRESSOR_LEVEL": "0"}
    make = ["make", "-f", "packaging/packages.mk", kind]
    subprocess.run(make, cwd=sources, env=os.environ | quickly, check=True)
    (package,) = sources.glob({"deb": "dist/*_all.deb", "rpm": "dist/*.noarch.rpm"}[kind])
    return package


def repack_deb(deb: Path, work: Path) -> Path:
    """The same package as the release `NEXT_VERSION`."""
    subprocess.run(["dpkg-deb", "--raw-extract", deb, files := work / "files"], check=True)
    _set_next_version(files / _MODULES / "__init__.py", "__version__ = ", f'"{NEXT_VERSION}"')
    _set_next_version(files / "DEBIAN/control", "Version: ")
    subprocess.run(["dpkg-deb", "--root-owner-group", "-Znone", "--build", files, work], check=True)
    return next(work.glob("*.deb"))


def repack_rpm(rpm: Path, work: Path) -> Path:
    """The same, from the real spec with the built files in place of its build steps."""
    (files := work / "files").mkdir()
    unpack = 'rpm2archive --nocompression - < "$0" | tar --extract --directory "$1"'
    subprocess.run(["sh", "-c", unpack, rpm, files], check=True)
    _set_next_version(files / _MODULES / "__init__.py", "__version__ = ", f'"{NEXT_VERSION}"')

    text = (CHECKOUT / "packaging/rpm/qdaemon.spec").read_text()
    text = re.sub(r"(?s)%prep\n.*(?=%pre\n)", f"%install\ncp -a {files}/. %{{buildroot}}\n", text)
    text = re.sub(r"%files .*\n%doc .*", f"%files\n/{_MODULES}*\n/usr/share/doc/*", text)
    (spec := work / "qdaemon.spec").write_text(text)
    _set_next_version(spec, "Version: ")
    macros = {
        "_topdir": work,
        "_sourcedir": CHECKOUT / "units",
        "_binary_payload": "w.ufdio",
        "__os_install_post": "%{nil}",
    }
    options = [f"--define={name} {value}" for name, value in macros.items()]
    options += ["--nodeps", f"--load={CHECKOUT}/packaging/rpm/debian.macros"]
    subprocess.run(["rpmbuild", "-bb", *options, spec], check=True)
    return next(work.glob("RPMS/noarch/*.rpm"))


def _set_next_version(file: Path, key: str, value: str = NEXT_VERSION) -> None:
    text, count = re.subn(f"(?m)^{key}.*", key + value, file.read_text())
    assert count == 1, f"{file} has no version"
    file.write_text(text)
