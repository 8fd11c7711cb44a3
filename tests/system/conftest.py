"""Packages are built once. Each test boots a machine of its own."""

import os
import shutil

import pytest

from tests.system import packages
from tests.system.debian_tree import cached_tree
from tests.system.machine import booted, cgroup2_mount
from tests.system.service import Service, apt_install, deploy_app


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under xdist, keep these on one worker, or each would build the packages again."""
    for item in items:
        if "sources" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("packages"))


def require(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)}: install the packages in .ci/apt-packages")


def bootable(suite):
    if os.geteuid() != 0:
        pytest.skip("needs root, to boot a container")
    if not cgroup2_mount():
        pytest.skip("needs a cgroup2 mount, to boot a container")
    require("apt-get", "systemd-nspawn")
    return cached_tree(suite)


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    return packages.copy_sources(tmp_path_factory.mktemp("sources"))


@pytest.fixture(scope="session")
def deb(sources):
    require("dpkg-buildpackage", "dh", "pybuild", "lintian")
    return packages.build(sources, "deb")


@pytest.fixture(scope="session")
def next_deb(deb, tmp_path_factory):
    return packages.repack_deb(deb, tmp_path_factory.mktemp("next-deb"))


@pytest.fixture(scope="session")
def first_deb(deb, tmp_path_factory):
    return packages.build(packages.export_first_release(tmp_path_factory.mktemp("first")), "deb")


@pytest.fixture(scope="session")
def rpm(sources):
    require("rpmbuild")
    return packages.build(sources, "rpm")


@pytest.fixture(scope="session")
def next_rpm(rpm, tmp_path_factory):
    return packages.repack_rpm(rpm, tmp_path_factory.mktemp("next-rpm"))


@pytest.fixture(scope="session")
def tree():
    return bootable("bookworm")


@pytest.fixture(scope="session")
def installed(tree, deb, tmp_path_factory):
    """What installing the deb and the tasks in app/ adds to the tree."""
    changes = tmp_path_factory.mktemp("installed")
    with booted(tree, changes=changes) as machine:
        apt_install(machine, deb)
        deploy_app(machine)
        Service(machine).configure()
        machine.run("systemctl stop qdaemon; rm -r /var/lib/qdaemon")
        # As root, so that the tree gets the bytecode of the libraries that a daemon imports.
        machine.run("python3 -c 'import qdaemon.daemon.main, qdaemon.daemon.start'")
    return changes / "files"


@pytest.fixture
def machine(tree):
    """Debian 12 without qdaemon."""
    with booted(tree) as machine:
        yield machine


@pytest.fixture
def debian_13():
    with booted(bootable("trixie")) as machine:
        yield machine


@pytest.fixture
def service(installed, tree):
    """The service, started at boot, with the tasks in app/ and an empty journal."""
    with booted(installed, tree) as machine:
        yield Service(machine)
