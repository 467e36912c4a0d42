"""The LMPL paper's tables 8 and 9: five ways to even out contrast, or not to."""

from jaxcovid.recipes import Changes, change
from jaxcovid.transforms import Contrast

from .lab.command import command
from .lab.study import Method, Study
from .papers import lmpl

ROWS: dict[str, tuple[Contrast, lmpl.Printed]] = {
    "none": ("none", ((96.09, 95.89, 95.99, 96.40), (89.77, 91.60, 90.62, 92.15))),
    "intensity adjustment": ("adjust", ((97.50, 97.57, 97.52, 97.52), (97.57, 96.63, 97.09, 97.57))),
    "histogram matching": ("match", ((96.93, 96.64, 96.78, 97.01), (94.78, 91.19, 92.80, 93.72))),
    "histogram equalisation": ("equalise", ((97.42, 97.39, 97.39, 97.43), (97.94, 96.47, 97.18, 97.43))),
    "CLAHE": ("clahe", lmpl.PROPOSED),
}


@command(lmpl.Flags)
def main(study: Study) -> None:
    system = lmpl.system(study, frozen_on_cpu=True)
    methods = [
        Method(name, change(system, Changes(contrast=contrast)), published=lmpl.published(study, printed))
        for name, (contrast, printed) in ROWS.items()
    ]
    lmpl.compare(study, 8, "preprocessings", methods)


if __name__ == "__main__":
    raise SystemExit(main())
