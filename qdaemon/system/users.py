"""This host's users."""

import pwd


def name_of(uid: int) -> str | None:
    """None if it has none, as in a container that is run with a bare uid."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return None
