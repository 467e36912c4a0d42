"""The LMPL paper's tables 6 and 7: eight ways to fuse fc7 before and after its ReLU, or not to."""

from .lab.command import command
from .lab.heads import Refit
from .lab.study import Method, Study
from .papers import lmpl

ROWS: dict[str, tuple[str, lmpl.Printed]] = {
    "before ReLU alone": ("first", ((98.64, 98.81, 98.72, 98.52), (95.74, 96.03, 95.88, 96.29))),
    "after ReLU alone": ("second", lmpl.AFTER_RELU),
    "concatenated": ("concat", ((99.22, 99.33, 99.28, 99.13), (97.94, 96.97, 97.44, 97.72))),
    "DCA, concatenated": ("dca-concat", ((98.86, 99.08, 98.99, 98.87), (96.44, 96.88, 96.66, 97.00))),
    "CCA, concatenated": ("cca-concat", ((99.37, 99.48, 99.42, 99.32), (98.66, 97.87, 98.26, 98.43))),
    "summed": ("sum", ((99.27, 99.38, 99.33, 99.20), (98.10, 97.39, 97.74, 98.00))),
    "DCA, summed": ("dca-sum", ((98.91, 99.18, 99.04, 99.00), (96.48, 96.58, 96.52, 97.00))),
    "CCA, summed": ("cca-sum", lmpl.PROPOSED),
}


@command(lmpl.Flags)
def main(study: Study) -> None:
    system = lmpl.system(study)
    methods = [
        Method(name, system, Refit({"fusion": fusion}), lmpl.published(study, printed))
        for name, (fusion, printed) in ROWS.items()
    ]
    lmpl.compare(study, 6, "fusions", methods)


if __name__ == "__main__":
    raise SystemExit(main())
