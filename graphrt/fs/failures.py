"""Turns a store's failures into graphrt errors, with TensorFlow's status codes."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Iterator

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
    errno.EAGAIN: (errors.UnavailableError, "wait, and try again."),
    errno.EKEYREJECTED: (errors.PermissionDeniedError, "check the credentials and their rights."),
    errno.EPROTO: (errors.InvalidArgumentError, "check the URL and the filesystem's settings."),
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
    (("Connect", "Timeout", "Payload", "IncompleteRead"), errno.ECONNREFUSED),
    (("BadZip", "BadGzip", "TarError", "EOFError", "zlib.", "LZMA"), errno.EBADMSG),
]
_BY_STATUS = {
    **dict.fromkeys(range(300, 500), errno.EPROTO),
    **dict.fromkeys((*range(500, 600), 408, 423, 425, 429), errno.EAGAIN),
    **dict.fromkeys((401, 402, 403, 407, 451, 511), errno.EKEYREJECTED),
    **dict.fromkeys((404, 410), errno.ENOENT),
    **dict.fromkeys((405, 501, 505), errno.ENOSYS),
    **dict.fromkeys((409, 412, 416), errno.ESTALE),
    413: errno.EFBIG,
    414: errno.ENAMETOOLONG,
    507: errno.ENOSPC,
}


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
    number, cause = next(found, errno.EIO), fault.__cause__
    status = _status(fault) or _status(cause)
    if status and number in (errno.ENOENT, errno.EIO):
        number = _BY_STATUS[status]
    elif number == errno.ENOENT and isinstance(cause, Exception):
        # The HTTP filesystem calls a file missing whatever went wrong. Others look in a dict.
        return as_os_error(cause) if _is_from_a_request(cause) else _missing()
    if number == errno.ENOENT:
        return _missing()
    if status:
        said = getattr(fault, "strerror", None) or getattr(cause or fault, "message", fault)
        return OSError(number, f"the server answers with status {status} ({said})")
    return OSError(number, f"the filesystem says {type(fault).__name__}: {fault}")


def _missing() -> OSError:
    return OSError(errno.ENOENT, "No such file or directory")


def _is_from_a_request(fault: Exception) -> bool:
    return isinstance(fault, OSError) or type(fault).__module__.startswith("aiohttp")


def _status(fault: BaseException | None) -> int | None:
    """The HTTP status of a failure, where botocore, aiohttp, Azure or Google's client has it."""
    response = getattr(fault, "response", None)
    if isinstance(response, dict):
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        named = (vars(fault).get(name) for name in ("status", "status_code", "code") if fault)
        status = next(filter(None, named), None)
    return status if isinstance(status, int) and status in _BY_STATUS else None


@contextlib.contextmanager
def naming(path: object) -> Iterator[None]:
    """Have the errors of a block say which file they are about."""
    try:
        yield
    except errors.Error as error:
        if not any(repr(str(path)) in line for line in (error.cause, *error.details)):
            error.details.append(f"in {str(path)!r}")
        raise


def corrupt(how: str) -> errors.DataLossError:
    return errors.DataLossError(
        f"the file is truncated or corrupt: {how}.", "copy, download or export it again."
    )
