"""Guards against root creating files that the owner of the data directory cannot open."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from doorserver.utils.bundled import get_executable_path
from doorserver.utils.errors import RequestError

# Environment variables that may select the database, and that sudo would drop.
_PRESERVED_ENV_PATTERN = re.compile(r"DOORSERVER_(?!DATA_DIR)\w+|PG[A-Z]+")


def reject_root_user(data_dir: Path, arguments: Sequence[str]) -> None:
    """Raise `RequestError` if running as root and another user owns `data_dir`.

    The message gives the `sudo` command that runs `arguments` as that user.
    """
    if (owner_uid := _get_owner_uid_if_root(data_dir)) is None:
        return
    import pwd

    message = f"Nothing was done: root would leave files in {data_dir} that its owner cannot open."
    try:
        user_name = pwd.getpwuid(owner_uid).pw_name
    except KeyError:
        # The UID has no name, as with a container's volume seen from the host. sudo rejects it.
        raise RequestError(f"{message} Run this as user {owner_uid}.") from None
    command = ["sudo", "-u", user_name]
    if variables := sorted(filter(_PRESERVED_ENV_PATTERN.fullmatch, os.environ)):
        command.append(f"--preserve-env={','.join(variables)}")
    command.append(get_executable_path())
    if not any(argument.partition("=")[0] == "--data-dir" for argument in arguments):
        command += ["--data-dir", str(data_dir)]
    raise RequestError(
        f"{message} Run this as {user_name}:\n    {shlex.join([*command, *arguments])}"
    )


@contextmanager
def switch_to_directory_owner(data_dir: Path) -> Iterator[None]:
    """Assume the effective IDs of the owner of `data_dir`, in all threads, if running as root."""
    if (owner_uid := _get_owner_uid_if_root(data_dir)) is None:
        yield
        return
    original_gid = os.getegid()
    os.setegid(data_dir.stat().st_gid)
    os.seteuid(owner_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(original_gid)


def _get_owner_uid_if_root(data_dir: Path) -> int | None:
    """Return the UID that owns `data_dir` if running as root and it is not 0, or else None.

    If root owns the directory, as with a volume shared through a group, use the owner of the
    database or lock files.
    """
    if hasattr(os, "geteuid") and os.geteuid() == 0 and data_dir.is_dir():
        paths = (data_dir, *data_dir.glob("doorserver.db"), *data_dir.glob(".*.lock"))
        return next(filter(None, (path.stat().st_uid for path in paths)), None)
    return None
