"""Programs of `jax.lax` and `jax.numpy` calls, drawn by seed, for holding graphrt to JAX."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
from jax import lax

from tools.check_jax import Exported, platforms_of

Program = tuple[Callable[..., Any], list[np.ndarray]]
Rng = np.random.Generator
PROGRAMS: dict[str, Callable[[Rng], Program]] = {}

INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]
SPECIAL = [0.0, -0.0, 0.5, -1.5, 2.5, np.inf, -np.inf, np.nan]
_CHANNELS_LAST = ("NHWC", "HWIO", "NHWC")


def program(make: Callable[[Rng], Program]) -> Callable[[Rng], Program]:
    PROGRAMS[make.__name__] = make
    return make


def pick(rng: Rng, *choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def dims(rng: Rng, rank: int, least: int = 1) -> tuple[int, ...]:
    return tuple(rng.integers(least, least + 5, rank).tolist())


def values(rng: Rng, shape: Any, dtype: str = "float32", special: bool = False) -> np.ndarray:
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if "int" in dtype:
        bounds = np.iinfo(dtype)
        x = np.asarray(rng.integers(-9, 10, shape)).astype(dtype)
        edges = np.array([bounds.min, bounds.max, 0, 33, 64], dtype)
    else:
        x = np.asarray(rng.normal(size=shape) + 1j * rng.normal(size=shape))
        x, edges = (x if "complex" in dtype else x.real).astype(dtype), np.array(SPECIAL, dtype)
    return np.where(rng.random(shape) < 0.3 * special, rng.choice(edges, shape), x)


@program
def floats(rng: Rng) -> Program:
    unary = """abs cbrt ceil cos exp expm1 floor log log1p logistic neg round rsqrt sign sin sqrt
        tan tanh erf erfc is_finite asinh atan sinh""".split()  # noqa: SIM905
    binary = ["add", "sub", "mul", "div", "rem", "max", "min", "atan2", "lt", "ge", "ne"]

    def apply(x: Any, y: Any) -> Any:
        casts = [x.astype(dtype) for dtype in ("int8", "uint32", "int64", "bool", "float16")]
        results = [getattr(lax, name)(x) for name in unary] + [
            getattr(lax, n)(x, y) for n in binary
        ]
        return (
            *results,
            *casts,
            (x * 1e10).astype("int32"),
            lax.reduce_precision(x, 4, 3),
            jnp.round(x),
        )

    dtype = pick(rng, "float32", "float64")
    return apply, [values(rng, 24, dtype, True) for _ in range(2)]


@program
def integers(rng: Rng) -> Program:
    binary = """add sub mul div rem max min lt bitwise_and bitwise_or bitwise_xor shift_left
        shift_right_arithmetic shift_right_logical""".split()  # noqa: SIM905

    def apply(x: Any, y: Any) -> Any:
        unary = [f(x) for f in (lax.clz, lax.population_count, lax.bitwise_not, lax.sign, lax.neg)]
        bytes_of = lax.bitcast_convert_type(x, "uint8")
        others = (
            x // 3,
            x % 3,
            lax.clamp(y, x, y + 2),
            bytes_of,
            x.astype("float32"),
            x.sum(),
            x @ y,
        )
        return *unary, *others, *(getattr(lax, name)(x, y) for name in binary)

    dtype = pick(rng, *INTEGERS)
    return apply, [values(rng, 24, dtype, True) for _ in range(2)]


@program
def complex_numbers(rng: Rng) -> Program:
    def apply(z: Any, w: Any) -> Any:
        spectra = jnp.fft.fft2(z), jnp.fft.ifft(z), jnp.fft.irfft(z), jnp.fft.rfft2(z.real)
        return z * w, z / w, abs(z), jnp.exp(z), z.conj() @ w.T, jnp.sqrt(z), z == w, *spectra

    shape, dtype = dims(rng, 2, 2), pick(rng, "complex64", "complex128")
    return apply, [values(rng, shape, dtype) for _ in range(2)]


@program
def layouts(rng: Rng) -> Program:
    shape, order = dims(rng, 3, 2), rng.permutation(3).tolist()
    amounts = [
        (int(rng.integers(-1, 3)), int(rng.integers(-1, 3)), int(rng.integers(3))) for _ in shape
    ]

    def apply(x: Any, at: Any) -> Any:
        block = lax.dynamic_slice(x, list(at), (1, 2, 2))
        stretched = lax.broadcast_in_dim(x[0, :1].T, (2, shape[2], 3), (1, 2))
        return (
            lax.pad(x, x[0, 0, 0], amounts),
            lax.dynamic_update_slice(x, block[:, ::-1], list(at[::-1])),
            jnp.concatenate([x, x[:, ::2]], 1).transpose(order).reshape(-1, 1),
            jnp.where(
                stretched.transpose(2, 0, 1) > 0,
                lax.broadcasted_iota("int32", (3, 2, shape[2]), 1),
                7,
            ),
            jnp.roll(x, at[0], 1),
        )

    return apply, [
        values(rng, shape, pick(rng, "float32", "int32", "bool")),
        values(rng, 3, "int32"),
    ]


@program
def gathers(rng: Rng) -> Program:
    shape, mode = dims(rng, 3, 2), pick(rng, "clip", "fill")

    def apply(x: Any, i: Any, j: Any) -> Any:
        blocks = jax.vmap(lambda row, at: lax.dynamic_slice(row, (at, at), (2, 1)))
        along = jnp.broadcast_to(j[0], (*shape[:2], 3))
        keys = i, (slice(None), i), (i, slice(1, None), j), (..., i, j), (i[0, 0], 1, j)
        found = [x.at[key].get(mode=mode) for key in keys]
        return (
            *found,
            jnp.take_along_axis(x, along, 2, mode=mode),
            blocks(x, jnp.resize(i, shape[0])),
        )

    return apply, [values(rng, shape), *(values(rng, (2, 3), "int32") // 2 for _ in range(2))]


@program
def scatters(rng: Rng) -> Program:
    shape, method = dims(rng, 3, 2), pick(rng, "set", "add", "max", "min", "multiply")

    def apply(x: Any, i: Any, j: Any) -> Any:
        keys = i, (slice(None), i), (i, slice(1, None), j), (..., i, j), (1, slice(None), i[0])
        results = [getattr(x.at[key], method)(x.at[key].get(mode="clip") + 1) for key in keys]
        rows = jax.vmap(lambda row, at: row.at[at].add(2))(x, jnp.resize(i, shape[0]))
        return *results, rows, x.at[i].apply(lambda v: v * v), jnp.bincount(abs(i), length=3)

    indices = [rng.permutation(np.arange(7, dtype="int32"))[:3] for _ in range(2)]
    return apply, [values(rng, shape, pick(rng, "float32", "int32")), *indices]


@program
def products(rng: Rng) -> Program:
    sizes = dict(zip("abcde", dims(rng, 5), strict=True))
    left, right, result = ("".join(rng.permutation(list(part))) for part in ("abcd", "abce", "ade"))
    dtype, wide = pick(
        rng, ("float32",) * 2, ("int8", "int32"), ("float16", "float32"), ("float64",) * 2
    )

    def apply(x: Any, y: Any) -> Any:
        flat = x.reshape(len(x), -1)
        general = jnp.einsum(f"{left},{right}->{result}", x, y, preferred_element_type=wide)
        return (
            general,
            jnp.dot(flat.T, flat, preferred_element_type=wide),
            jnp.outer(flat[0], flat[0]),
        )

    return apply, [values(rng, [sizes[label] for label in side], dtype) for side in (left, right)]


@program
def convolutions(rng: Rng) -> Program:
    count, (features, batches) = (
        int(rng.integers(1, 4)),
        pick(rng, (1, 1), (1, 1), (2, 1), (4, 1), (1, 2)),
    )
    strides, inner, outer = (rng.integers(1, pick(rng, 2, 3), count).tolist() for _ in range(3))
    padding = rng.integers(-1, 3, (count, 2)).tolist()

    def convolve(x: Any, w: Any) -> Any:
        return lax.conv_general_dilated(
            x, w, strides, padding, inner, outer, None, features, batches
        )

    def apply(x: Any, w: Any) -> Any:
        return convolve(x, w), *jax.grad(lambda *xs: (convolve(*xs) ** 2).mean(), (0, 1))(x, w)

    return apply, [
        values(rng, (2, 4, *dims(rng, count, 7))),
        values(rng, (4, 4 // features, *[pick(rng, 1, 2, 3)] * count)),
    ]


@program
def reductions(rng: Rng) -> Program:
    axis, dtype = int(rng.integers(3)), pick(rng, "float32", "int32")

    def apply(x: Any, n: Any) -> Any:
        plain = [
            f(x, axis) for f in (jnp.sum, jnp.max, jnp.argmax, jnp.argmin, jnp.any, jnp.cumsum)
        ]
        scans = (
            lax.cummax(x, axis, reverse=True),
            lax.cumprod(n, axis),
            lax.cumlogsumexp(n / 3, axis),
        )
        pair = lax.reduce((n, n), (0, 1), lambda a, b: (a[0] ^ b[0], a[1] * b[1]), (0, 2))
        statistics = (
            jax.nn.softmax(n / 3, axis),
            jax.nn.logsumexp(n / 3, axis),
            jnp.var(n, (0, axis or 1)),
        )
        return *plain, *scans, *pair, *statistics, jnp.min(n, axis, initial=0)

    shape = dims(rng, 3)
    return apply, [values(rng, shape, dtype, dtype == "float32"), values(rng, shape, "int64")]


@program
def windows(rng: Rng) -> Program:
    rank, first = int(rng.integers(3, 6)), int(rng.random() < 0.3)
    sizes, strides = ((1 + first, *rng.integers(1, 4, rank - 2).tolist(), 1) for _ in range(2))
    padding = pick(rng, "SAME", "VALID", [(0, 0), *[(1, 2)] * (rank - 2), (0, 0)])

    def largest(x: Any) -> Any:
        return lax.reduce_window(x, -np.inf, lax.max, sizes, strides, padding)

    def apply(x: Any) -> Any:
        spread = (1, *[2] * (rank - 1))
        return (
            largest(x),
            lax.reduce_window(x, 0.0, lax.add, sizes, strides, padding) / np.prod(sizes).item(),
            lax.reduce_window(x, np.inf, lax.min, sizes, strides, [(1, 0)] * rank, spread, spread),
            jax.grad(lambda x: (largest(x) * 2).clip(-9).sum())(x),
            jax.jvp(largest, (x,), (x * x,))[1],
        )

    return apply, [values(rng, (2, *dims(rng, rank - 2, 3), 2))]


@program
def sorts(rng: Rng) -> Program:
    shape, axis, dtype = (
        dims(rng, 2, 3),
        int(rng.integers(2)),
        pick(rng, "float32", "float16", "uint32", "int8"),
    )

    def apply(x: Any, y: Any) -> Any:
        ordered = jnp.sort(x, axis), jnp.argsort(x, axis, descending=True), *lax.top_k(x, 2)
        searched = jnp.searchsorted(jnp.sort(y[0]), y), lax.approx_max_k(y * 1.0, 2)[0]
        return *ordered, *searched, *lax.sort((y > 0, x, y), axis, num_keys=2), jnp.median(y)

    return apply, [values(rng, shape, dtype, True), values(rng, shape, "int32")]


@program
def control(rng: Rng) -> Program:
    def apply(x: Any, n: Any) -> Any:
        branches = [jnp.sin, lambda v: v * n, lambda v: lax.cond(v[0] > 0, jnp.cos, jnp.exp, v)]
        last, steps = lax.scan(lambda h, row: (jnp.tanh(h + row), h.sum()), x[0], x, reverse=True)
        doubled = lax.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] * 2), (0, x))[1]
        slope = jax.grad(lambda x: lax.scan(lambda h, r: (h * r, None), x[0], x)[0].sum())(x)
        return lax.switch(n, branches, x[0]), last, steps, doubled, slope

    return apply, [values(rng, dims(rng, 2)), values(rng, (), "int32") // 2]


@program
def random_numbers(rng: Rng) -> Program:
    shape, dtype = dims(rng, int(rng.integers(3))), pick(rng, "uint32", "uint64", "uint8")

    def apply(seed: Any, state: Any) -> Any:
        key, other = jax.random.split(jax.random.key(seed))
        algorithms = lax.RandomAlgorithm.RNG_DEFAULT, lax.RandomAlgorithm.RNG_THREE_FRY
        bits = [x for kind in algorithms for x in lax.rng_bit_generator(state, shape, dtype, kind)]
        drawn = jax.random.normal(key, shape), jax.random.permutation(other, 9)
        return (
            *bits,
            *drawn,
            jax.random.randint(key, shape, 0, 50),
            jax.random.categorical(key, jnp.ones(5)),
        )

    return apply, [values(rng, (), "int32"), values(rng, 4, "uint32", True)]


@program
def linear_algebra(rng: Rng) -> Program:
    size, flags = int(rng.integers(2, 5)), (rng.random(4) < 0.5).tolist()
    options = dict(zip(("left_side", "lower", "transpose_a", "unit_diagonal"), flags, strict=True))

    def apply(a: Any, b: Any) -> Any:
        positive = a @ a.conj().mT + jnp.eye(size)
        u, s, vt = jnp.linalg.svd(a[:, 1:], full_matrices=False)
        w, v = jnp.linalg.eigh(positive)
        solved = jnp.linalg.solve(positive, b), lax.linalg.triangular_solve(positive, b, **options)
        factors = jnp.linalg.cholesky(positive), *jnp.linalg.qr(a), *jax.scipy.linalg.lu(a[0])
        singular = (
            jnp.linalg.det(jnp.ones((4, 4)) * a[0, 0, 0]),
            jnp.linalg.cholesky(-positive)[:, 0, 0],
        )
        return (
            *solved,
            *factors,
            *singular,
            s,
            u * s[:, None] @ vt,
            w,
            abs(v),
            abs(jnp.linalg.eigvals(a)).sum(),
        )

    dtype = pick(rng, "float64", "complex128")
    return apply, [values(rng, (2, size, size), dtype) for _ in range(2)]


@program
def symbolic(rng: Rng) -> Program:
    """Its first two sizes are left open in the export."""

    def apply(x: Any) -> Any:
        batch, length, _ = x.shape
        image = x[..., None]
        attended = jax.nn.dot_product_attention(image, image, image, is_causal=True)
        return (
            attended.reshape(batch, -1),
            jnp.pad(x, [(0, 1), (length, 0), (0, 0)])[:, 1:] / length,
            jnp.cumsum(x, 0) + jnp.arange(length)[:, None],
            lax.conv(x.mT, jnp.ones((2, 3, 2), x.dtype), (2,), "SAME"),
            lax.reduce_window(x, -np.inf, lax.max, (1, 2, 1), (1, 2, 1), "SAME"),
            lax.top_k(x[..., 0], length)[1],
            jnp.sort(x, 1).at[:, 0].set(x.mean(1)),
            jnp.take_along_axis(x, x.argmax(1, keepdims=True), 1),
            lax.scan(lambda h, row: (h + row, h), x[0], x)[1],
            lax.dynamic_slice_in_dim(x, 1, length - 1, 1),
        )

    return apply, [values(rng, (*dims(rng, 2, 2), 3))]


@program
def platforms(rng: Rng) -> Program:
    def apply(x: Any) -> Any:
        return (lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos),)

    return apply, [values(rng, dims(rng, 2))]


@program
def network(rng: Rng) -> Program:
    """A loss, and then its gradient for each input."""

    def loss(image: Any, taps: Any, table: Any) -> Any:
        x = lax.conv_general_dilated(image, taps, (1, 1), "SAME", None, None, _CHANNELS_LAST)
        x = lax.reduce_window(
            jax.nn.gelu(x, False), -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
        )
        x = jax.nn.standardize(x.reshape(2, -1, 2, 4) + table[np.array([2, 0])])
        return jax.nn.log_softmax(jax.nn.dot_product_attention(x, x, x, is_causal=True))[
            ..., 0
        ].sum()

    def apply(*inputs: Any) -> Any:
        value, grads = jax.value_and_grad(loss, (0, 1, 2))(*inputs)
        return (value, *grads)

    return apply, [values(rng, shape) for shape in ((2, 4, 6, 3), (3, 3, 3, 8), (3, 4))]


def export(name: str, seed: int) -> Exported:
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")  # no folders
    function, inputs = PROGRAMS[name](np.random.default_rng(seed))
    specs = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs]
    if name == "symbolic":
        shape = jax.export.symbolic_shape("b, n, 3", constraints=["n >= 2"])
        specs = [jax.ShapeDtypeStruct(shape, inputs[0].dtype)]
    compiled = jax.jit(function, keep_unused=True)
    exported = jax.export.export(compiled, platforms=platforms_of(name))(*specs)
    results = list(map(np.asarray, jax.jit(function)(*inputs)))
    return Exported(name, exported.mlir_module_serialized, inputs, results)
