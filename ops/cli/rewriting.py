"""Replaces the content of a user's file, all at once."""

import errno
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path


def rewrite(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new. The file keeps its permissions, and a symlink stays one."""
    target = os.path.realpath(path)
    if not os.access(target, os.W_OK):  # a rename would not ask
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    was = os.stat(target)
    descriptor, draft = tempfile.mkstemp(prefix=".ctrlflow-", dir=os.path.dirname(target))
    try:
        with open(descriptor, "wb") as file:
            for owner, group in ((-1, was.st_gid), (was.st_uid, -1)):
                with suppress(OSError):  # only root may give a file away
                    os.fchown(descriptor, owner, group)
            shutil.copystat(target, draft)  # before the content, which then sets the time
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
