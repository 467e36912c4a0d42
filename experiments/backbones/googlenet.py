"""GoogLeNet (Szegedy et al. 2015), the paper's "Inception". As in torchvision, no kernel inside is 5x5."""

from collections.abc import Iterator

from jaxcovid.nets.backbones.inception import tower, unit
from jaxcovid.nets.blocks import Branches, Chain
from jaxcovid.nets.layers import GreyToColour, MaxPool

from .layers import CeilingPool

# Input channels; then those of the 1x1 branch, of the two units in each 3x3 branch, and of the pooled branch.
_MODULES = {
    "3a": (192, 64, 96, 128, 16, 32, 32),
    "3b": (256, 128, 128, 192, 32, 96, 64),
    "4a": (480, 192, 96, 208, 16, 48, 64),
    "4b": (512, 160, 112, 224, 24, 64, 64),
    "4c": (512, 128, 128, 256, 24, 64, 64),
    "4d": (512, 112, 144, 288, 32, 64, 64),
    "4e": (528, 256, 160, 320, 32, 128, 128),
    "5a": (832, 256, 160, 320, 32, 128, 128),
    "5b": (832, 384, 192, 384, 48, 128, 128),
}


def googlenet() -> Iterator[Chain]:
    yield Chain(GreyToColour((0.5,) * 3, (0.5,) * 3), unit("conv1", 3, 64, 7, stride=2), CeilingPool())
    yield tower("conv", 64, (64, 1), (192, 3), first=2)
    for level, window in (("3", 3), ("4", 3), ("5", 2)):
        modules = (_module(name, *widths) for name, widths in _MODULES.items() if name.startswith(level))
        yield Chain(CeilingPool(window), *modules)


def _module(name: str, inputs: int, plain: int, a: int, b: int, c: int, d: int, pooled: int) -> Branches:
    branch = f"inception{name}.branch"
    return Branches(
        unit(f"{branch}1", inputs, plain),
        tower(f"{branch}2.", inputs, (a, 1), (b, 3), first=0),
        tower(f"{branch}3.", inputs, (c, 1), (d, 3), first=0),
        Chain(MaxPool(3, 1, padding=1), unit(f"{branch}4.1", inputs, pooled)),
    )
