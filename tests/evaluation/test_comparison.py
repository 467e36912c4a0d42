import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from jaxcovid.errors import DataError
from jaxcovid.evaluation import Predictions, compare
from jaxcovid.evaluation.intervals import interval
from jaxcovid.evaluation.metrics import draw_scores
from jaxcovid.report import comparison_text

CLASSES = np.array(["COVID", "normal"])
LABELS = np.arange(200) % 2
NAMES = [f"{CLASSES[label]}/{index // 2}.png" for index, label in enumerate(LABELS)]
COVID = expit(1 - 2 * LABELS + np.random.default_rng(0).normal(0, 2, 200))


@pytest.fixture
def against(tmp_path):
    probabilities, paths = np.column_stack([COVID, 1 - COVID]), [f"/home/ann/x/{name}" for name in NAMES]
    run = Predictions(CLASSES, LABELS, probabilities, (COVID < 0.5) * 1, np.arange(200), ["0"] * 200, paths)
    run.write(tmp_path / "run.csv")

    def compared(columns, rows=slice(None, None, -1), **form):
        pd.DataFrame({"path": NAMES} | columns).iloc[rows].to_csv(tmp_path / "other.csv", index=False, **form)
        return compare(tmp_path / "run.csv", tmp_path / "other.csv")

    return compared


def test_a_run_does_not_differ_from_itself(against, tmp_path):
    same = compare(tmp_path / "run.csv", tmp_path / "run.csv")
    for name in ("accuracy", "balanced_accuracy", "auc"):
        assert same[name]["difference"]["value"] == 0
        assert -0.03 < same[name]["difference"]["low"] < 0 < same[name]["difference"]["high"] < 0.03


def test_pairing_shows_a_gap_that_separate_intervals_hide(against):
    other = COVID.copy()
    spoilt = np.flatnonzero((COVID < 0.5) == LABELS)[:10]
    other[spoilt] = 1 - other[spoilt]
    result = against({"p_covid": other})
    accuracy = result["accuracy"]
    assert accuracy["difference"]["value"] == pytest.approx(0.05)
    assert accuracy["run"]["low"] < accuracy["other"]["high"]
    assert accuracy["difference"]["low"] > 0
    assert result["auc"]["other"]["value"] == pytest.approx(roc_auc_score(LABELS == 0, other))
    assert "run is better" in comparison_text(result).splitlines()[2]


def test_paired_intervals_cover_the_true_difference():
    rng, covered = np.random.default_rng(0), []
    groups = np.repeat(np.arange(80), 3)
    labels = groups % 2
    truths = {"accuracy": norm.cdf(1) - norm.cdf(0.8), "auc": norm.cdf(2**0.5) - norm.cdf(0.8 * 2**0.5)}
    for trial in range(150):
        better = 2 * labels - 1 + 0.8 * rng.normal(size=80)[groups] + 0.6 * rng.normal(size=240)
        worse = 0.8 * better + 0.6 * rng.normal(size=240)
        first, second = (
            draw_scores(
                labels, (signal > 0) * 1, np.column_stack([-signal, signal]), groups, trial, side=side
            )
            for side, signal in enumerate((better, worse))
        )
        found = {name: interval(first[name] - second[name]) for name in truths}
        covered.append([found[name]["low"] <= truth <= found[name]["high"] for name, truth in truths.items()])
    assert np.mean(covered, axis=0).min() >= 0.92


@pytest.mark.parametrize("start", ["", "./", "../x/", "/mnt/home/ann/x/", "D:\\scans\\"])
def test_paths_match_from_any_starting_folder(against, start):
    result = against({"path": [start + name for name in NAMES], "COVID": COVID, "Normal": 1 - COVID})
    assert (result["images"], result["auc"]["difference"]["value"]) == (200, 0)


def test_a_european_spreadsheet_reads_the_same(against):
    result = against({"p_COVID": COVID}, sep=";", decimal=",", encoding="utf-16")
    assert result["auc"]["difference"]["value"] == 0


def test_decisions_alone_give_no_auc_and_missing_images_are_counted(against):
    result = against({"predicted": CLASSES[LABELS]}, rows=slice(150))
    assert (result["images"], result["only_in_run"], result["accuracy"]["other"]["value"]) == (150, 50, 1)
    assert result["auc"]["difference"]["value"] is None
    assert "50 images only in the run" in comparison_text(result)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"score": COVID}, "p_COVID, p_normal"),
        ({"p_covid": 10 * COVID}, "does not say what was predicted"),
        ({"p_covid": ["high"] * 200}, "no number in p_covid"),
        ({"predicted": LABELS}, "use the run's class names"),
        ({"p_covid": COVID, "label": CLASSES[1 - LABELS]}, "another label"),
        ({"p_covid": COVID, "path": [name.split("/")[1] for name in NAMES]}, "more than one match"),
        ({"p_covid": COVID, "path": [name + ".jpg" for name in NAMES]}, "none of the run's images"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(against, columns, words):
    with pytest.raises(DataError, match=words):
        against(columns)


@pytest.mark.parametrize("header", ["P Covid", "p-covid", "p.COVID", "covid"])
def test_a_probability_column_is_found_however_its_header_is_typed(against, header):
    assert against({header: COVID}) == against({"p_covid": COVID})
