"""Running a compiled function over a stream of batches, on every core or every accelerator."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

Batch = tuple[np.ndarray, ...]

_ACCELERATOR_CHUNK = 32


def run_batches(function: Callable[..., Any], state: Any, batches: Iterable[Batch]) -> Iterator[Any]:
    """Yield `function(state, *batch)` as NumPy arrays for each batch, in order."""
    leaves, structure = jax.tree.flatten(state)
    program = _program(function, structure)
    leaves = jax.device_put(leaves)
    cores = len(os.sched_getaffinity(0))

    def run(*chunk: np.ndarray) -> Any:
        return jax.device_get(program(leaves, *chunk))

    with ThreadPoolExecutor(cores) as pool:
        for batch in batches:
            first = [run(*(a[:1] for a in batch))]
            parts = first + list(
                pool.map(lambda i: run(*(a[i : i + 1] for a in batch)), range(1, len(batch[0])))
            )
            yield jax.tree.map(lambda *p: np.concatenate(p), *parts)


@functools.lru_cache(maxsize=16)
def _program(function: Callable[..., Any], structure: Any) -> Callable[..., Any]:
    return jax.jit(lambda leaves, *chunk: function(jax.tree.unflatten(structure, leaves), *chunk))
