import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxcovid.lmpl import Lmpl, scores
from jaxcovid.lmpl.cells import (
    NEGATIVE_DONT_CARE,
    POSITIVE_DONT_CARE,
    cell_table,
    merged_table,
    virtual_labels,
)

seeds = st.integers(0, 2**31)
N, PLANES, CLASSES = 150, 35, 3
single_table, merged = jax.jit(cell_table, static_argnums=4), jax.jit(merged_table, static_argnums=4)


def arrangement(seed):
    """Points in the plane cut by 35 lines, of which anything from one to all are live."""
    random = np.random.default_rng(seed)
    x, normals, offsets = (random.normal(size=shape).astype("f4") for shape in ((N, 2), (2, PLANES), PLANES))
    live = random.permutation(PLANES) < random.choice([1, 3, 6, PLANES])
    weights = random.uniform(0.5, 2, N).astype("f4") * (random.random(N) > 0.1)
    return x, normals * live, offsets * live, live, random.integers(CLASSES, size=N), weights


def model_of(normals, offsets, signs, labels):
    zero = np.float32(0)
    directions = np.eye(2, CLASSES + 1, 2, dtype="f4")
    return Lmpl(np.zeros(2), np.ones(2), zero, zero, 0, normals, offsets, signs, labels, directions, True)


def nearest_by_brute_force(output, table):
    cells = [
        (np.maximum(0, -signs * output).sum(), label)
        for signs, label in zip(*table, strict=True)
        if label >= 0
    ]
    return min(cells, key=lambda cell: cell[0])[1]


@given(seeds)
def test_every_sample_is_in_exactly_one_cell_which_has_its_majority_label(seed):
    x, normals, offsets, live, labels, weights = arrangement(seed)
    outputs = x @ normals + offsets
    signs, cell_labels = map(np.asarray, single_table(outputs, live, labels, weights, CLASSES))
    inside = (np.sign(outputs)[:, None] == signs).all(2) & (cell_labels >= 0)
    assert (inside.sum(1)[weights > 0] == 1).all()
    for cell in np.flatnonzero(cell_labels >= 0):
        votes = np.bincount(labels, weights * inside[:, cell])
        assert votes.max() > 0 and cell_labels[cell] == votes.argmax()
    predicted = scores(model_of(normals, offsets, signs, cell_labels), x).argmax(1)
    np.testing.assert_array_equal(predicted[weights > 0], cell_labels[inside.argmax(1)][weights > 0])


def test_a_merged_cell_takes_the_majority_of_the_samples_nearest_to_it():
    outputs = np.array([[1, 5], [2, -5], [3, 1], [-1, 2], [-0.5, -1]], "f4")
    signs = np.array([[-1, 1], [1, 0], [0, 0]], "i1")
    # The last sample is in neither cell: 1 from the first, and 0.5 from the second, where it turns the vote.
    table = merged(outputs, signs, np.array([0, 0, 1, 2, 1]), np.array([1, 1, 1, 1, 2], "f4"), CLASSES)
    assert table.labels.tolist() == [1, 2, -1]
    assert table.signs.tolist() == [[1, 0], [-1, 1], [0, 0]]


@given(seeds, st.booleans())
def test_virtual_labels_match_forcing_the_plane_to_each_side(seed, merge):
    x, normals, offsets, live, labels, weights = arrangement(seed)
    outputs, plane = x @ normals + offsets, live.argmax()
    if merge:
        signs = np.random.default_rng(seed).integers(-1, 2, (6, PLANES)).astype("i1") * live
        table = jax.tree.map(np.asarray, merged(outputs, signs, labels, weights, CLASSES))
    else:
        table = jax.tree.map(np.asarray, single_table(outputs, live, labels, weights, CLASSES))
    names = {(1, 1): POSITIVE_DONT_CARE, (0, 0): NEGATIVE_DONT_CARE, (1, 0): -1, (0, 1): 1}
    found = np.asarray(jax.jit(virtual_labels)(outputs, table, plane, labels))
    for output, label, virtual in zip(outputs[:40], labels, found, strict=False):
        forced = (np.where(np.arange(PLANES) == plane, far, output.astype(float)) for far in (-1e6, 1e6))
        assert virtual == names[tuple(nearest_by_brute_force(side, table) == label for side in forced)]


@given(seeds)
def test_flipping_and_reordering_planes_changes_no_prediction(seed):
    x, normals, offsets, live, labels, weights = arrangement(seed)
    random = np.random.default_rng(seed + 1)
    order, flips = random.permutation(PLANES), random.choice([-1, 1], PLANES).astype("f4")
    unseen = 2 * random.normal(size=(N, 2))

    def predict(normals, offsets, live):
        table = single_table(x @ normals + offsets, live, labels, weights, CLASSES)
        return scores(model_of(normals, offsets, *table), unseen)

    before, after = (
        predict(normals, offsets, live),
        predict(normals[:, order] * flips, offsets[order] * flips, live[order]),
    )
    np.testing.assert_allclose(before, after, atol=1e-4)
    np.testing.assert_array_equal(before.argmax(1), after.argmax(1))


def test_scores_of_an_empty_cell_and_of_a_class_without_one():
    model = model_of(np.eye(2), np.zeros(2), np.array([[1, 1], [-1, -1]]), np.array([0, 1]))
    values = np.asarray(scores(model, np.array([[3.0, -1], [4, -1]])))
    np.testing.assert_allclose(values[:, :2], [[-1, -3], [-1, -4]])
    assert np.isfinite(values).all() and (values[:, 2:] < -2).all()
    assert values[1, 2] > values[0, 2], "the class's direction still ranks the samples"
