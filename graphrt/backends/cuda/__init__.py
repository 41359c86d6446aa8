"""The CUDA back end, on CuPy. Only `device.py` imports CuPy."""
