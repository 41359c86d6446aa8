import importlib

import pytest

from graphrt.backends import registry
from graphrt.errors import Error
from tests.backends.cuda import compilers, cupy_double


@pytest.fixture
def cupy():
    """The double, as two GPUs."""
    if compilers.COMPILER is None:
        pytest.skip("there is no C++ compiler to build the kernels for the host")
    with cupy_double.installed(cupy_double.CuPyDouble(gpus=2)) as double:
        yield double


@pytest.fixture
def real_cupy():
    try:
        registry.of_type("GPU")
    except Error as error:
        pytest.skip(error.cause)
    return importlib.import_module("cupy")


@pytest.fixture(params=["cupy", "real_cupy"])
def either_cupy(request):
    return request.getfixturevalue(request.param)
