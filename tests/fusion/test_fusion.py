import jax
import numpy as np
import pytest
import scipy.linalg
from sklearn.utils.estimator_checks import check_estimator

from jaxcovid import CCAFusion, DCAFusion
from jaxcovid.errors import UsageError
from jaxcovid.fusion import classical, fit_cca, fit_dca, fuse
from jaxcovid.numerics.linalg import gram


def views(rows, first, second, seed=0):
    random = np.random.default_rng(seed)
    hidden = random.normal(size=(rows, 3))
    return [hidden @ random.normal(size=(3, d)) + random.normal(size=(rows, d)) + 5 for d in (first, second)]


def reference_variates(first, second, ridge, count):
    """Ridge CCA as SciPy's generalised eigenproblem in feature space."""
    p, covariance = first.shape[1], np.cov(np.hstack([first, second]).T)
    within = scipy.linalg.block_diag(covariance[:p, :p], covariance[p:, p:])
    vectors = scipy.linalg.eigh(covariance - within, (1 - ridge) * within + ridge * np.eye(len(within)))[1]
    vectors = 2**0.5 * vectors[:, ::-1][:, :count]
    return (first - first.mean(0)) @ vectors[:p], (second - second.mean(0)) @ vectors[p:]


@pytest.mark.parametrize(
    ("shape", "ridge", "dtype"),
    [
        ((5001, 7, 5), 0.0, "f8"),
        ((41, 71, 90), 0.3, "f8"),
        ((41, 71, 90), 1.0, "f8"),
        ((41, 90, 9), 0.3, "f4"),
    ],
)
def test_cca_matches_a_generalised_eigenproblem(shape, ridge, dtype):
    first, second = views(*shape)
    x = np.hstack([first, second]).astype(dtype)
    model = CCAFusion(4, ridge=ridge, combine="concat", split=shape[1]).fit(x)
    left, right = reference_variates(first, second, ridge, 4)
    fused, tolerance = model.transform(x), 1e-6 if dtype == "f8" else 2e-3
    signs = np.tile(np.sign((fused[:, :4] * left).sum(0)), 2)
    np.testing.assert_allclose(fused * signs, np.hstack([left, right]), atol=tolerance)
    np.testing.assert_allclose(model.correlations_, np.corrcoef(left.T, right.T).diagonal(4), atol=tolerance)


def test_cca_under_vmap_treats_each_mask_as_a_subset():
    first, second = views(41, 71, 9)
    masks = np.array([np.arange(41) % 3 != fold for fold in range(2)])
    models = jax.vmap(lambda mask: fit_cca(first, second, 3, 0.3, mask))(masks)
    for mask, correlations in zip(masks, models.correlations, strict=True):
        left, right = reference_variates(first[mask], second[mask], 0.3, 3)
        np.testing.assert_allclose(correlations, np.corrcoef(left.T, right.T).diagonal(3), atol=1e-4)


@pytest.mark.parametrize("ridge", [0.0, 0.1])
@pytest.mark.parametrize("rows", [8, 300])
@pytest.mark.parametrize(
    "kind", ["constant columns", "repeated columns", "identical views", "two rows", "constant"]
)
def test_degenerate_views_give_finite_features_and_no_correlation_past_their_rank(kind, rows, ridge):
    first, second = views(rows, 70, 70)
    first, second, rank = {
        "constant columns": (np.where(np.arange(70) < 2, first, 0.1), second, 2),
        "repeated columns": (first[:, np.arange(70) % 3], second[:, np.arange(70) % 5], 3),
        "identical views": (first, first, min(rows - 1, 70)),
        "two rows": (first[np.arange(rows) % 2], second[np.arange(rows) % 2], 1),
        "constant": (first * 0 + 0.1, second, 0),
    }[kind]
    x = np.hstack([first, second]).astype("f4")
    model = CCAFusion(ridge=ridge).fit(x)
    fused = model.transform(x)
    assert fused.shape == (rows, min(rows - 1, 70)) and np.abs(fused).max() < 20
    assert (model.correlations_[:rank] > 0.01).all() and (model.correlations_[rank:] < 0.01).all()


def test_cca_gradients_are_finite_in_float32_with_duplicates_and_repeated_eigenvalues():
    def loss(x, ridge):
        return (fuse(fit_cca(x, x, 8, ridge), x, x) ** 2).sum()

    by_x, by_ridge = jax.jit(jax.grad(loss, (0, 1)))(np.tile(np.eye(5, dtype="f4"), (2, 3)), 0.2)
    assert np.abs(by_x).max() < 1e3
    # Four components have the variance λ = 6/9 before whitening, so the loss is 4 * 9 * 4λ / ((1 - c)λ + c).
    assert by_ridge == pytest.approx(-144 * (2 / 3) * (1 / 3) / (0.8 * 2 / 3 + 0.2) ** 2, rel=1e-2)


def test_dca_whitens_the_cross_covariance_within_the_span_of_the_class_means():
    labels = np.arange(90) % 4
    first, second = (view + np.eye(4, view.shape[1])[labels] * 3 for view in views(90, 6, 120))
    x = np.hstack([first, second])
    model = DCAFusion(combine="concat", split=6).fit(x, np.array(list("abcd"))[labels])
    left, right = np.hsplit(model.transform(x), 2)
    np.testing.assert_allclose(left.T @ right / 90, np.eye(3), atol=1e-9)
    np.testing.assert_allclose(model.correlations_, np.corrcoef(left.T, right.T).diagonal(3))
    means = np.array([second[labels == label].mean(0) for label in range(4)]) - second.mean(0)
    assert np.linalg.matrix_rank(np.vstack([means, model.model_.second_weights.T]), tol=1e-8) == 3


def test_dca_gradients_match_finite_differences_when_a_class_is_absent():
    (first, second), labels = views(30, 5, 6), np.arange(30) % 3

    @jax.jit
    @jax.value_and_grad
    def loss(first):
        return jax.numpy.sin(fuse(fit_dca(first, second, labels, 4), first, second)).sum()

    direction = np.random.default_rng(1).normal(size=first.shape)
    with jax.enable_x64(True):
        difference = (loss(first + 1e-6 * direction)[0] - loss(first - 1e-6 * direction)[0]) / 2e-6
        assert (loss(first)[1] * direction).sum() == pytest.approx(float(difference), rel=1e-4)


@pytest.mark.parametrize(
    ("combine", "expected"), [("sum", [4, 2]), ("concat", [1, 2, 3]), ("first", [1, 2]), ("second", [3])]
)
def test_classical_fusion(combine, expected):
    assert classical(np.array([[1, 2]]), np.array([[3]]), combine).tolist() == [expected]


def test_bad_settings_are_named():
    with pytest.raises(UsageError, match="combine must be"):
        classical(np.ones((2, 2)), np.ones((2, 2)), "product")
    with pytest.raises(UsageError, match="no second view"):
        CCAFusion(split=4).fit(np.eye(4))


@pytest.mark.parametrize("estimator", [CCAFusion(), DCAFusion()], ids=repr)
def test_scikit_learns_own_checks_pass(estimator):
    reason = "CCA's covariance divides by n - 1 whatever the weights' scale, so a weight is not a count"
    excused = (
        {"check_sample_weight_equivalence_on_dense_data": reason} if isinstance(estimator, CCAFusion) else {}
    )
    check_estimator(estimator, expected_failed_checks=excused)


def test_a_large_gram_matrix_is_built_rightly_from_its_blocks():
    x = np.random.default_rng(0).standard_normal((1027, 3), np.float32)
    np.testing.assert_allclose(jax.jit(gram)(x), x @ x.T, atol=1e-5)
