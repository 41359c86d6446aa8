"""Makes small graphs take the ways of large ones."""

from unittest import mock

from graphrt.backends.cuda import source


def as_if_large():
    return mock.patch.object(source, "FEWEST_IN_PACKS", 0)
