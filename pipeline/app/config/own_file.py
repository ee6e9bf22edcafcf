"""The site's own file, whose edits a site on the embedded log adopts. A link names it."""

import os
from contextlib import suppress
from pathlib import Path

LINK = "last-config"


def own_file(data_dir: Path) -> Path | None:
    """It may no longer exist."""
    with suppress(OSError):
        return Path(os.path.normpath(data_dir.resolve() / (data_dir / LINK).readlink()))
    return None


def make_own(data_dir: Path, file: Path) -> None:
    """A folder that holds both the file and the data can be moved or copied whole."""
    link, draft = data_dir / LINK, data_dir / f".{LINK}-{os.urandom(6).hex()}"
    folder, target = data_dir.resolve(), file.parent.resolve() / file.name
    within = folder.is_relative_to(target.parent)
    draft.symlink_to(os.path.relpath(target, folder) if within else target)
    draft.replace(link)


def same_file(one: Path | None, other: Path | None) -> bool:
    return bool(one and other and one.resolve() == other.resolve())
