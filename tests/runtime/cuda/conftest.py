import pytest

from tests.runtime.cuda import compilers, cupy_double


@pytest.fixture
def cupy():
    """The double, as two GPUs."""
    if compilers.COMPILER is None:
        pytest.skip("there is no C++ compiler to build the kernels for the host")
    with cupy_double.installed(cupy_double.CuPyDouble(gpus=2)) as double:
        yield double
