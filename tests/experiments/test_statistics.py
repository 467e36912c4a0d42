import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from experiments.lab.boosting import AdaBoostM2, TotalBoost, nearest_to_uniform, widest_margin
from experiments.lab.ranks import average_ranks, friedman, li
from experiments.lmpl_fusion import ROWS


@pytest.mark.parametrize(
    ("experiment", "printed"),
    [(0, [8.0, 6.5, 4.0, 6.3, 1.8, 3.0, 5.0, 1.3]), (1, [8.0, 6.5, 4.0, 5.5, 2.0, 3.0, 5.8, 1.0])],
)
def test_average_ranks_are_those_printed_in_the_fusion_tables(experiment, printed):
    ranks = average_ranks(np.array([figures[experiment] for _, figures in ROWS.values()]))
    np.testing.assert_allclose(ranks, printed, atol=0.051)


def test_friedman_takes_folds_as_blocks_and_allows_for_ties():
    # Mid-ranks by fold: (1, 2, 3) three times, and (1.5, 1.5, 3). Rank sums 4.5, 7.5, 12 give 7.125, and
    # the tie divides that by 1 - 6 / 96.
    scores = np.array([[9, 9, 9, 8], [8, 7, 8, 8], [1, 2, 3, 4]])
    assert friedman(scores) == pytest.approx((7.6, np.exp(-3.8)))
    assert friedman(scores) == pytest.approx(tuple(stats.friedmanchisquare(*scores)))
    assert friedman(np.ones((3, 4))) == (0, 1)


def test_li_adjusts_each_p_value_by_the_largest():
    # Mean ranks 2, 1 and 3 over 8 folds have a standard error of 0.5, so z is 2 and 4.
    adjusted = li(np.repeat([[2.0], [3.0], [1.0]], 8, axis=1))
    np.testing.assert_allclose(adjusted, [0.0455, np.nan, 6.334e-5 / (6.334e-5 + 1 - 0.0455)], rtol=1e-3)


@pytest.mark.parametrize("booster", [AdaBoostM2, TotalBoost])
def test_boosting_makes_weak_trees_strong(booster):
    x, y = load_digits(n_class=5, return_X_y=True)
    train, test, known, wanted = train_test_split(x, y, train_size=300, random_state=0)
    assert (
        DecisionTreeClassifier(max_leaf_nodes=4, random_state=0).fit(train, known).score(test, wanted) < 0.8
    )
    assert booster(rounds=40, leaves=4).fit(train, known).score(test, wanted) > 0.92


@pytest.mark.parametrize("booster", [AdaBoostM2, TotalBoost])
def test_boosting_stops_at_a_perfect_tree(booster):
    model = booster().fit(np.arange(9.0)[:, None], np.repeat(["a", "b", "c"], 3))
    assert (len(model.trees_), model.predict([[0.5], [7.5]]).tolist()) == (1, ["a", "c"])


def test_adaboost_weighs_its_first_tree_by_the_pseudo_loss():
    # The stump leaves aa and bbba. Their leads are 1, 1, 0.5 three times, and -0.5: the loss is ¼.
    model = AdaBoostM2(rounds=1, leaves=2).fit(np.arange(6.0)[:, None], list("aabbba"))
    assert model.weights_ == pytest.approx([np.log(3)])


def test_totalboosts_two_problems_on_a_case_worked_by_hand():
    margins = np.array([[1.0, -1.0], [-1.0, 3.0]])
    weights, margin = widest_margin(margins)
    assert (*weights, margin) == pytest.approx((2 / 3, 1 / 3, 1 / 3))
    # Only the second column's edge, 3 - 4 d, is over 0.5 at d = 0.5.
    assert nearest_to_uniform(margins, 0.5) == pytest.approx([0.625, 0.375], abs=1e-4)
