"""Beam search over the prefixes of a CTC labelling. kernels/sorting/beams.pyx follows it."""

from __future__ import annotations

import heapq
import itertools
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.ir.values import Array
from graphrt.ops.linalg.pieces import check_interruptions

_NEVER = -np.inf
_BYTES_OF_A_PREFIX = 512


class Prefix:
    """Log probabilities of its paths: all, those that end in a blank, and those that do not."""

    def __init__(self, parent: Prefix | None, label: int) -> None:
        self.parent, self.label = parent, label
        self.children: dict[int, Prefix] = {}
        self.total: Any = _NEVER
        self.blank = self.other = self.old_total = self.old_blank = self.total

    def labels(self, merges_repeats: bool) -> list[int]:
        found, prefix = [], self
        while prefix.parent is not None:
            found.append(prefix.label)
            prefix = prefix.parent
        return [n for n, _ in itertools.groupby(found[::-1])] if merges_repeats else found[::-1]

    def before(self, label: int) -> Any:
        """Of the paths that `label` would lengthen, a step ago."""
        return self.old_blank if label == self.label else self.old_total


def _log_add(a: Any, b: Any) -> Any:
    """As in TensorFlow, the smaller one's share is found in float32."""
    if _NEVER in (a, b):
        return b if a == _NEVER else a
    return max(a, b) + np.log1p(np.exp(np.float32(-abs(a - b))))


def search(logits: Array, width: int) -> list[Prefix]:
    """The beam after the last row, best first. Of equals, the one that came first wins."""
    beam, order, made = [Prefix(None, -1)], itertools.count(0, -1), 1
    beam[0].total = beam[0].blank = logits.dtype.type(0)

    def has_room(total: Any) -> bool:
        return bool(total > _NEVER and (len(heap) < width or total > heap[0][0]))

    for row in logits:
        norm = row.max() + np.log(np.exp(row - row.max()).cumsum()[-1])
        logs = list(row[:-1] - norm)
        for prefix in beam:
            prefix.old_total, prefix.old_blank = prefix.total, prefix.blank
        for prefix in beam:
            if parent := prefix.parent:
                if parent.total != _NEVER:
                    prefix.other = _log_add(prefix.other, parent.before(prefix.label))
                prefix.other = prefix.other + logs[prefix.label]
            prefix.blank = prefix.old_total + row[-1] - norm
            prefix.total = _log_add(prefix.blank, prefix.other)
        heap = sorted((prefix.total, next(order), prefix) for prefix in beam)
        for prefix in beam:
            check_interruptions()
            for label, log in enumerate(logs) if has_room(prefix.old_total) else ():
                child = prefix.children.get(label)
                if child and child.total != _NEVER:
                    continue
                if has_room(total := log + prefix.before(label)):
                    if len(heap) == width:
                        last = heapq.heappop(heap)[2]
                        last.total = last.blank = last.other = _NEVER
                    child = child or Prefix(prefix, label)
                    child.total, child.other, child.blank = total, total, _NEVER
                    heapq.heappush(heap, (total, next(order), child))
                elif child:
                    child.old_total = child.old_blank = _NEVER
            limits.check_tensor([made + len(heap)], _BYTES_OF_A_PREFIX)
        beam = [prefix for _, _, prefix in sorted(heap, reverse=True)]
        for prefix in beam:
            if prefix.parent and prefix.label not in prefix.parent.children:
                prefix.parent.children[prefix.label], made = prefix, made + 1
    return beam
