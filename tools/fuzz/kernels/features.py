"""Cases for the kernels that cross features, and parse CSV and SequenceExamples."""

import numpy as np

import graphrt as rt
from graphrt.formats.protobuf.records import RECORDS
from graphrt.ir.dtypes import as_dtype
from tools.fuzz.kernels.draws import chance, ints, number, pick
from tools.fuzz.kernels.nodes import Case, Node, fixed
from tools.fuzz.kernels.text import KINDS, example, numeral, strings, values_of


def _type(dtype):
    return as_dtype(np.dtype(dtype))


def _column(rng, layout, rows):
    dtype, lengths = pick(rng, "O", "int64"), rng.choice([0, 1, 1, 2, 3], rows)
    if layout == "D":
        return (values_of(rng, [rows, pick(rng, 0, 1, 1, 1, 2, 3)], dtype),)
    values = values_of(rng, [lengths.sum()], dtype)
    if layout == "R":
        return values, ints(rng, [0, *lengths.cumsum()])
    return np.argwhere(np.arange(3) < lengths[:, None]), values, np.array([rows, 3])


def crosses(rng):
    rows, order = pick(rng, 0, 1, 3, 7, 90), [pick(rng, *"SD"), *rng.choice([*"RSD"], 2)]
    order = "".join(rng.permutation(order[: number(rng, 1, 3)]))
    ragged, sparse, dense = (
        [tuple(column[part] for column in columns) for part in range(count)]
        for layout, count in zip("RSD", (2, 3, 1), strict=True)
        for columns in [[_column(rng, layout, rows) for _ in range(order.count(layout))]]
    )
    is_hashed, buckets = chance(rng), pick(rng, 0, 1, 1000)
    attrs = {"hashed_output": is_hashed, "num_buckets": buckets, "hash_key": number(rng, -9, 2**40)}
    result = rt.int64 if is_hashed else rt.string
    keyed = fixed(buckets), fixed(chance(rng)), fixed(values_of(rng, [2], "int64"))
    splits = {"input_order": order, "out_row_splits_type": pick(rng, rt.int32, rt.int64)}
    return Case(
        Node("SparseCross", *sparse, *dense, out_type=result, internal_type=rt.int64, **attrs),
        Node("SparseCrossV2", *sparse, *dense, fixed(pick(rng, b"", b"--"), object)),
        Node("SparseCrossHashed", *sparse, *dense, *keyed),
        Node("RaggedCross", *ragged, *sparse, *dense, out_values_type=result, **attrs, **splits),
    )


def _field(rng, dtype, has_quotes):
    if chance(rng, 0.2):
        return pick(rng, b"", b"0")
    text = strings(rng, []).item() if dtype == "O" else numeral(rng, _type(dtype)).encode()
    text += pick(rng, b"", b'"', b'""x') * (dtype == "O")
    if has_quotes and chance(rng):
        return b'"' + text.replace(b'"', b'""') + b'"'
    return text.translate(None, b",\t\n" + b'"' * has_quotes)


def csv_lines(rng):
    dtypes = rng.choice(["O", "O", "float32", "float64", "int32", "int64"], number(rng, 2, 5))
    delimiter, has_quotes = pick(rng, b",", b"\t"), chance(rng, 0.8)
    few = [delimiter.join(_field(rng, d, has_quotes) for d in dtypes) for _ in range(6)]
    dims = pick(rng, [], [0], [1], [2, 3], [300])
    lines = np.array(np.array(few, object)[rng.integers(6, size=dims)], object)
    chosen = np.flatnonzero(rng.random(len(dtypes)) < pick(rng, 0, 0.6)).tolist()
    defaults = (values_of(rng, pick(rng, [], [1]), d) for d in dtypes[chosen or slice(None)])
    attrs = {"field_delim": delimiter.decode(), "na_value": pick(rng, "", "0")}
    attrs |= {"use_quote_delim": has_quotes, "select_cols": chosen}
    return Case(Node("DecodeCSV", lines, tuple(defaults), **attrs))


def sequence_example(rng, context, lists):
    """Like `example`. Of the lists, only "optional" and those that may be empty go missing."""
    message = RECORDS.SequenceExample()
    for key, (dtype, counts) in lists.items():
        if chance(rng, 0.8) or not (key == "optional" or 0 in counts):
            steps = message.feature_lists.feature_list[key].feature
            for _ in range(pick(rng, 0, 1, 2, 9)):
                values = getattr(steps.add(), KINDS[dtype])
                values.value.extend(values_of(rng, [pick(rng, *counts)], dtype).tolist())
    return example(rng, context) + message.SerializeToString()


def sequence_examples(rng):
    any_count = (0, 1, 3)
    context = {"sparse": (None, *any_count), "dense": (None, 2), "ragged": (None, *any_count)}
    lists = {"sparse": any_count, "dense": (6,), "optional": (1,), "é": any_count, "x": (2,)}
    context, lists = ({k: (pick(rng, *KINDS), n) for k, n in x.items()} for x in (context, lists))
    dims = pick(rng, [], [0], [1], [4], [200])
    few = np.array([sequence_example(rng, context, lists) for _ in range(3)], object)
    batch = np.array(few[rng.integers(3, size=dims)], object)
    ragged = bool(dims)
    groups = {
        "context_sparse_types": (context, ["sparse"]),
        "Tcontext_dense": (context, ["dense"]),
        "context_ragged_value_types": (context, ["ragged"] * ragged),
        "feature_list_sparse_types": (lists, ["sparse"]),
        "feature_list_dense_types": (lists, ["dense", "optional"]),
        "feature_list_ragged_value_types": (lists, ["é"] * ragged),
    }
    attrs = {name: tuple(_type(x[key][0]) for key in keys) for name, (x, keys) in groups.items()}
    del attrs["Tcontext_dense"]
    for part in "context", "feature_list":
        attrs[f"{part}_ragged_split_types"] = (pick(rng, rt.int32, rt.int64),) * ragged
    attrs |= {"Ncontext_sparse": 1, "Nfeature_list_sparse": 1, "Nfeature_list_dense": 2}
    attrs |= {"context_dense_shapes": ([2],), "feature_list_dense_shapes": ([2, 3], [])}
    keys = (fixed([key.encode() for key in keys], object) for _, keys in groups.values())
    rest = fixed([False, True]), (values_of(rng, [2], context["dense"][0]),)
    return Case(Node("ParseSequenceExampleV2", batch, fixed([], object), *keys, *rest, **attrs))


DRAWS = [crosses, csv_lines, sequence_examples]
