"""Where paths in the settings lead, and where the state and the socket are when nobody says."""

import os

SYSTEM_SOCKET = "/run/qdaemon/qdaemon.sock"
SOCKET_NAME = "qdaemon.sock"


def user_state_dir() -> str:
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(home, "qdaemon")


def user_socket() -> str:
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    directory = os.path.join(runtime, "qdaemon") if runtime else user_state_dir()
    return os.path.join(directory, SOCKET_NAME)


def default_socket() -> str:
    """The socket of a client that was given none."""
    if named := os.environ.get("QDAEMON_SOCKET"):
        return named
    own = user_socket()
    return own if os.path.exists(own) else SYSTEM_SOCKET


def absolute(value: str, settings_path: str) -> str:
    """A path from the settings file. Symlinks stay, since a deploy may move them."""
    directory = os.path.dirname(os.path.abspath(settings_path))
    return os.path.normpath(os.path.join(directory, os.path.expanduser(value)))
