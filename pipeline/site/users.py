"""The users of this machine."""

import pwd


def user_name(uid: int) -> str:
    """In a container a user may have no name."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
