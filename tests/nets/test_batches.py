import itertools

import jax
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jaxcovid.nets import run_batches


@given(st.lists(st.integers(0, 40), max_size=6))
@example([1])
@example([0, 3, 0])
def test_batches_of_any_lengths_come_back_in_order_from_one_program(lengths):
    traced = []

    @jax.jit
    def function(state, x, labels):
        traced.append(x.shape)
        return {"scaled": x * state["gain"], "labels": labels + 1}

    random = np.random.default_rng(0)
    batches = [
        (random.random((n, 3), np.float32), random.integers(9, size=n, dtype=np.int32)) for n in lengths
    ]
    results = run_batches(function, {"gain": np.float32(2)}, iter(batches))
    for (x, labels), result in zip(batches, results, strict=True):
        np.testing.assert_array_equal(result["scaled"], 2 * x, strict=True)
        np.testing.assert_array_equal(result["labels"], labels + 1, strict=True)
    assert len(traced) == bool(lengths)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator always takes a full chunk")
def test_a_single_image_is_not_padded():
    (result,) = run_batches(lambda _, x: x * len(x), None, [(np.ones(1, np.float32),)])
    assert result == [1]


def test_an_endless_input_is_read_ahead_but_not_far():
    counter = itertools.count()
    results = run_batches(lambda _, x: x, None, ((np.full(50, i, np.int32),) for i in counter))
    assert next(results)[0] == 0
    assert 1 < next(counter) < 200


def test_a_failure_while_reading_reaches_the_caller():
    def batches():
        yield (np.ones(9, np.float32),)
        raise OSError("unplugged")

    with pytest.raises(OSError, match="unplugged"):
        list(run_batches(lambda _, x: x, None, batches()))
