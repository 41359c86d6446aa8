import os
import signal

# Before NumPy is imported. OpenBLAS's idle threads spin on the cores that other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

import graphrt as rt

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A background job starts with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


@pytest.fixture
def load(tmp_path):
    """Loads a graph from the bytes of its file."""

    def load_content(data):
        (tmp_path / "graph").write_bytes(data)
        return rt.load_graph(tmp_path / "graph")

    return load_content
