"""Turns a store's failures into graphrt errors, with TensorFlow's status codes."""

from __future__ import annotations

import errno

from graphrt import errors

_PERMISSIONS = (errors.PermissionDeniedError, "change its permissions, or use another path.")
_IN_THE_WAY = (errors.FailedPreconditionError, "move the file that is in a folder's way.")
_NO_SPACE = (errors.ResourceExhaustedError, "free some space, or write to another disk.")
_UNREACHABLE = (errors.UnavailableError, "check the address and the network, and try again.")
_FAILURES = {
    errno.ENOENT: (errors.NotFoundError, "check the path."),
    errno.EACCES: _PERMISSIONS,
    errno.EPERM: _PERMISSIONS,
    errno.EROFS: (errors.PermissionDeniedError, "write somewhere else."),
    errno.EISDIR: (errors.FailedPreconditionError, "name a file, not a folder."),
    errno.ENOTDIR: _IN_THE_WAY,
    errno.EEXIST: _IN_THE_WAY,
    errno.ENOTEMPTY: (errors.FailedPreconditionError, "empty it, or use fs.delete_recursively."),
    errno.ENAMETOOLONG: (errors.InvalidArgumentError, "use a shorter name."),
    errno.ENOSPC: _NO_SPACE,
    errno.EDQUOT: _NO_SPACE,
    errno.EFBIG: (errors.ResourceExhaustedError, "raise the limit on the size of files."),
    errno.EMFILE: (errors.ResourceExhaustedError, "raise the limit on open files (ulimit -n)."),
    errno.ENOSYS: (errors.UnimplementedError, "use a filesystem that can do this."),
    errno.EBADMSG: (errors.DataLossError, "copy, download or export it again."),
    errno.ESTALE: (errors.AbortedError, "try again when nothing is writing to it."),
    errno.ECONNREFUSED: _UNREACHABLE,
    errno.ECONNRESET: _UNREACHABLE,
    errno.EHOSTUNREACH: _UNREACHABLE,
    errno.ENETUNREACH: _UNREACHABLE,
    errno.ETIMEDOUT: _UNREACHABLE,
}

# Filesystems raise their own libraries' exceptions, which are told by name to avoid importing
# them. The first row with a word from the name of the class, or of a base class, applies.
_BY_CLASS_NAME = [
    (("FileNotFound",), errno.ENOENT),
    (("FileExists",), errno.EEXIST),
    (("IsADirectory",), errno.EISDIR),
    (("NotADirectory",), errno.ENOTDIR),
    (("Permission", "Credential", "Authentication"), errno.EACCES),
    (("NotImplemented",), errno.ENOSYS),
    (("Connect", "Timeout"), errno.ECONNREFUSED),
    (("BadZip", "BadGzip", "TarError", "EOFError", "zlib.", "LZMA"), errno.EBADMSG),
]


def as_error(fault: OSError, what: str) -> errors.Error:
    kind, fix = _FAILURES.get(fault.errno or 0, (errors.UnknownError, "check the path."))
    reason = errors.printable(fault.strerror or str(fault)).rstrip(".")
    return kind(f"cannot {what}: {reason[:1].lower()}{reason[1:]}.", fix)


def as_os_error(fault: Exception) -> OSError:
    """What a system call would have raised in place of a filesystem's `fault`."""
    if isinstance(fault, OSError) and fault.errno in _FAILURES:
        return fault
    names = " ".join(f"{kind.__module__}.{kind.__name__}" for kind in type(fault).__mro__)
    found = (number for words, number in _BY_CLASS_NAME if any(word in names for word in words))
    number = next(found, errno.EIO)
    if number == errno.ENOENT:
        # The HTTP filesystem calls a file missing even if it could not reach the server.
        cause = as_os_error(fault.__cause__) if isinstance(fault.__cause__, OSError) else None
        return cause or OSError(number, "No such file or directory")
    return OSError(number, f"the filesystem says {type(fault).__name__}: {fault}")
