"""Which backbones there are. Reading this table imports no JAX, so a wrong name is refused at once."""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..errors import UsageError


@dataclass(frozen=True)
class Architecture:
    """One backbone. Adding an entry to `BACKBONES` is all that a new one needs."""

    stages: tuple[str, ...]
    # "module:function". Called with `arguments`, it gives one blank module for each stage.
    builder: str
    arguments: tuple[Any, ...] = ()
    # The model on huggingface.co, or None for an untrained network.
    repository: str | None = None
    # Prefixes of the tensors in its file that are not used, such as the ImageNet classifier's.
    unused: tuple[str, ...] = ()
    # An early stage; the pixels to a side of each cell of its output; and how far beyond them a cell sees.
    local: tuple[str, int, int] | None = None
    # Where the first cell of a map is centred: in pixels, plus a share of the map's stride.
    origin: tuple[float, float] = (0, 0)
    # The stride of every map, in a network where strides are not powers of two.
    patch: int | None = None

    def build(self) -> Iterable[Any]:
        builder: Callable[..., Iterable[Any]] = pkgutil.resolve_name(self.builder)
        return builder(*self.arguments)


_BLOCKS = ("stem", "block1", "block2", "block3", "block4")
_VGG = ("block1", "block2", "block3", "block4", "block5", "fc6", "fc7", "relu7")
_DENSENET = ("stem", "block1", "transition1", "block2", "transition2", "block3", "transition3", "block4")
_MIXED = ("5b", "5c", "5d", "6a", "6b", "6c", "6d", "6e", "7a", "7b", "7c")
_FAMILIES = "jaxcovid.nets.backbones"

BACKBONES = {
    "tiny": Architecture(_BLOCKS, f"{_FAMILIES}.tiny:tiny", local=("block1", 4, 2)),
    "vgg16": Architecture(
        _VGG,
        f"{_FAMILIES}.vgg:vgg",
        ((2, 2, 3, 3, 3),),
        "timm/vgg16.tv_in1k",
        ("head.",),
        ("block3", 8, 18),
        (-0.5, 0.5),
    ),
    "vgg19": Architecture(
        _VGG,
        f"{_FAMILIES}.vgg:vgg",
        ((2, 2, 4, 4, 4),),
        "timm/vgg19.tv_in1k",
        ("head.",),
        ("block3", 8, 22),
        (-0.5, 0.5),
    ),
    "densenet121": Architecture(
        _DENSENET,
        f"{_FAMILIES}.densenet:densenet",
        ((6, 12, 24, 16), 32),
        "timm/densenet121.tv_in1k",
        ("classifier.",),
        ("transition1", 8, 29),
        (-2, 0.5),
    ),
    "densenet201": Architecture(
        _DENSENET,
        f"{_FAMILIES}.densenet:densenet",
        ((6, 12, 48, 32), 32),
        "timm/densenet201.tv_in1k",
        ("classifier.",),
        ("transition1", 8, 29),
        (-2, 0.5),
    ),
    "resnet18": Architecture(
        _BLOCKS,
        f"{_FAMILIES}.resnet:resnet",
        ((2, 2, 2, 2), False),
        "timm/resnet18.a1_in1k",
        ("fc.",),
        ("block1", 4, 21),
    ),
    "resnet50": Architecture(
        _BLOCKS,
        f"{_FAMILIES}.resnet:resnet",
        ((3, 4, 6, 3), True),
        "timm/resnet50.a1_in1k",
        ("fc.",),
        ("block1", 4, 17),
    ),
    "inception_v3": Architecture(
        ("stem", *(f"mixed{part}" for part in _MIXED)),
        f"{_FAMILIES}.inception:inception_v3",
        (),
        "timm/inception_v3.tv_in1k",
        ("fc.", "AuxLogits."),
        origin=(5, 1),
    ),
    "dinov2_small": Architecture(
        ("stem", *(f"layer{number}" for number in range(1, 13))),
        f"{_FAMILIES}.dinov2:dinov2",
        (12, 384),
        "facebook/dinov2-small",
        ("embeddings.mask_token", "layernorm."),
        origin=(-0.5, 0.5),
        patch=14,
    ),
}


def architecture(name: str) -> Architecture:
    if name not in BACKBONES:
        raise UsageError(f"There is no backbone called {name!r}; choose one of {', '.join(BACKBONES)}.")
    return BACKBONES[name]


def stage_names(name: str) -> tuple[str, ...]:
    """The stages of a backbone, in order."""
    return architecture(name).stages


def stages_through(names: tuple[str, ...], stage: str) -> int:
    """How many of `names` lie up to and including `stage`."""
    if stage not in names:
        raise UsageError(f"The backbone has no stage called {stage!r}; choose one of {', '.join(names)}.")
    return names.index(stage) + 1
