"""Later sources make a newer package, or apt and dnf would not install it."""

import subprocess
from itertools import pairwise

from qdaemon import __version__
from tests.system.packages import CHECKOUT, commit_all, git


def test_both_packages_have_the_commit_in_their_version(sources, deb, rpm):
    commit = git(sources, "rev-parse", "--short=7", "HEAD")

    of_deb = subprocess.check_output(["dpkg-deb", "--field", deb, "Version"], text=True)

    assert of_deb.startswith(f"{__version__}+") and of_deb.endswith(f".g{commit}\n")
    assert rpm.name.endswith(f".g{commit}.noarch.rpm")


def test_each_commit_and_each_edit_is_newer_than_the_last(tmp_path):
    def version():
        ask = [CHECKOUT / "packaging/snapshot", "code"]
        return f"{__version__}+{subprocess.check_output(ask, cwd=tmp_path, text=True).strip()}"

    versions = [__version__]
    for number in range(11):  # All in one second, as a rebase makes them.
        (tmp_path / "code").write_text(str(number))
        commit_all(tmp_path, GIT_COMMITTER_DATE="2020-01-01T00:00:00Z")
        versions.append(version())
    (tmp_path / "notes").touch()
    assert version() == versions[-1]
    (tmp_path / "code").write_text("not committed")
    versions.append(version())
    commit_all(tmp_path)
    versions += [version(), f"{__version__}.1"]

    for older, newer in pairwise(versions):
        subprocess.run(["dpkg", "--compare-versions", older, "lt", newer], check=True)
