"""Damage that knows nothing of a file's structure."""

from __future__ import annotations

import random
import re

from graphrt.formats.protobuf.wire import encode_varint

EDGES = (
    0, 1, 2, 3, 5, 8, 9, 63, 64, 65, 100, 127, 255, 256, 1000, 2**15, 2**16, 2**20, 2**24,
    2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**40, 2**62, 2**63 - 1,
    -1, -2, -3, -128, -(2**31), -(2**31) - 1, -(2**63),
)  # fmt: skip
_TOKEN = r'"(?:[^"\\\n]|\\.)*"|[\w.+-]+|\S'
_ODD_TOKENS = (
    "{", "}", "<", ">", "[", "]", ":", ",", ";", '"', "'", "#", "\\", "\n", "-", "nan", "-inf",
    "1e999", "0x7fffffffffffffffff", "9" * 5000, '"\\xff"', '"\\ud800"', '"\\777"', '"\\U99999999"',
    '"\\N{x}"', '"é"', "é", "true", "DT_INVALID", "DT_QINT8", "[a.b]", "[a/b.c] {}", "node {}",
    "file_range: 1", "attr { value { func { " * 40, "x { " * 2000, "[" * 2000,
)  # fmt: skip


def damage_bytes(data: bytes, rng: random.Random) -> bytes:
    damaged = bytearray(data)
    for _ in range(rng.choice((1, 1, 1, 2, 5))):
        at, other = (rng.randrange(len(damaged) + 1) for _ in range(2))
        span, kind = rng.choice((1, 2, 8, 50)), rng.randrange(9)
        if kind < 4:
            damaged[at : at + 1] = [byte ^ 1 << rng.randrange(8) for byte in damaged[at : at + 1]]
        elif kind == 4:
            number = encode_varint(rng.choice(EDGES) % 2**64)
            damaged[at : at + rng.choice((1, len(number)))] = number
        elif kind == 5:
            damaged[at : at + span] = rng.choice((bytes(span), rng.randbytes(span)))
        elif kind == 6:
            damaged[at : at + rng.choice((0, span))] = damaged[other : other + span]
        elif kind == 7:
            del damaged[at : at + span]
        else:
            del damaged[at:]
    return bytes(damaged)


def damage_text(text: str, rng: random.Random) -> str:
    tokens = re.findall(_TOKEN, text) or [""]
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = rng.randrange(len(tokens))
        new = rng.choice((rng.choice(tokens), rng.choice(_ODD_TOKENS), str(rng.choice(EDGES)), ""))
        tokens[at : at + rng.choice((0, 1, 1))] = [new]
    return rng.choice((" ", "\n", "\t", "\r\n")).join(tokens)
