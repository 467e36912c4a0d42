"""The LMPL paper's tables 4 and 5: twelve classifiers on fine-tuned VGG's fc7, after its ReLU."""

from typing import Any

from sklearn.ensemble import RandomForestClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from .lab.boosting import AdaBoostM2, TotalBoost
from .lab.command import command
from .lab.heads import Estimator, Head, Refit, Softmax
from .lab.study import Method, Study
from .papers import lmpl


@command(lmpl.Flags)
def main(study: Study) -> None:
    split_among = study.pick(cpu="sqrt", paper=None)
    rivals: list[tuple[str, Any, lmpl.Printed]] = [
        ("naive Bayes", GaussianNB(), ((97.94, 97.63, 97.78, 97.75), (89.20, 94.23, 91.25, 92.58))),
        (
            "3 neighbours",
            KNeighborsClassifier(3),
            ((98.61, 98.72, 98.67, 98.55), (96.08, 95.43, 95.72, 96.29)),
        ),
        (
            "5 neighbours",
            KNeighborsClassifier(5),
            ((98.53, 98.75, 98.64, 98.52), (95.31, 94.95, 95.08, 95.72)),
        ),
        (
            "7 neighbours",
            KNeighborsClassifier(7),
            ((98.44, 98.60, 98.52, 98.39), (94.35, 94.57, 94.42, 95.15)),
        ),
        (
            "SVM, one against one",
            SVC(kernel="linear"),
            ((98.42, 98.52, 98.47, 98.30), (94.64, 93.10, 93.84, 95.01)),
        ),
        (
            "SVM, one against all",
            OneVsRestClassifier(SVC(kernel="linear")),
            ((98.82, 98.61, 98.71, 98.68), (95.86, 94.73, 95.28, 96.01)),
        ),
        (
            "decision tree",
            DecisionTreeClassifier(random_state=study.seed),
            ((98.45, 98.56, 98.50, 98.55), (94.95, 95.20, 95.06, 95.72)),
        ),
        (
            "AdaBoost.M2",
            AdaBoostM2(max_features=split_among),
            ((98.63, 98.96, 98.80, 98.65), (93.07, 94.66, 93.82, 94.58)),
        ),
        (
            "TotalBoost",
            TotalBoost(max_features=split_among),
            ((98.68, 99.06, 98.87, 98.78), (93.63, 96.83, 95.13, 95.72)),
        ),
        (
            "random forest",
            RandomForestClassifier(random_state=study.seed),
            ((98.84, 99.00, 98.92, 98.84), (96.03, 95.86, 95.93, 96.58)),
        ),
    ]
    heads: list[tuple[str, Head, lmpl.Printed]] = [
        *((name, Estimator(model, ("second",)), printed) for name, model, printed in rivals),
        ("softmax", Softmax(), lmpl.SOFTMAX),
        ("LMPL", Refit({"fusion": "second"}), lmpl.AFTER_RELU),
    ]
    system = lmpl.system(study)
    methods = [Method(name, system, head, lmpl.published(study, printed)) for name, head, printed in heads]
    lmpl.compare(study, 4, "classifiers", methods)


if __name__ == "__main__":
    raise SystemExit(main())
