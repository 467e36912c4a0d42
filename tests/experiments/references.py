"""Made-up weights, and what torchvision and timm compute with them.

`python tests/experiments/references.py`, in the benchmarks' environment of peers, rewrites references.json.
"""

import hashlib
import json
import math
import zlib
from pathlib import Path

import numpy as np

FILE = Path(__file__).with_suffix(".json")
# The side of the image, and the prefixes of the tensors that our networks leave out.
NETWORKS = {
    "alexnet": (224, ("classifier.6.",)),
    "squeezenet1_1": (70, ()),
    "shufflenet_v2_x1_0": (70, ("fc.",)),
    "googlenet": (70, ("fc.", "aux")),
    "legacy_xception": (70, ("fc.",)),
    "inception_resnet_v2": (107, ("classif.",)),
    "densenet201": (64, ("classifier.",)),
}


def image(size):
    return np.random.default_rng(0).random((1, size, size, 1), np.float32)


def made_up(key, shape):
    """Depends on the name and the number of values alone, so a dense layer and its convolution agree."""
    values = np.random.default_rng(zlib.crc32(key.encode())).random(shape, np.float32) - np.float32(0.5)
    if len(shape) > 1:
        return values * np.float32(4 / math.sqrt(math.prod(shape[1:])))
    return 1 + values / 2 if key.endswith(("weight", "running_var")) else values / 5


def layout_digest(shapes):
    sizes = sorted((key, shape[0], math.prod(shape)) for key, shape in shapes.items())
    return hashlib.sha256(repr(sizes).encode()).hexdigest()[:16]


def sample(values):
    values = np.ravel(values)
    return values[:: len(values) // 24][:24]


def main():
    import timm
    import torch
    import torchvision

    def colour(grey, config):
        mean, deviation = (np.float32(config[name]) for name in ("mean", "std"))
        return torch.from_numpy((grey - mean) / deviation).permute(0, 3, 1, 2)

    found = {}
    for name, (size, unused) in NETWORKS.items():
        config = {"mean": timm.data.IMAGENET_DEFAULT_MEAN, "std": timm.data.IMAGENET_DEFAULT_STD}
        if timm.is_model(name):
            model = timm.create_model(name, num_classes=0)
            config = model.pretrained_cfg
        elif name == "googlenet":
            model = torchvision.models.googlenet(transform_input=True, init_weights=False)
        else:
            model = torchvision.models.get_model(name)
        shapes = {
            k: tuple(v.shape) for k, v in model.state_dict().items() if v.ndim and not k.startswith(unused)
        }
        model.load_state_dict(
            {key: torch.from_numpy(made_up(key, s)) for key, s in shapes.items()}, strict=False
        )
        for prefix in unused:
            if prefix in ("fc.", "classifier.6."):
                model.set_submodule(prefix.rstrip("."), torch.nn.Identity())
        features = model.eval()(colour(image(size), config)).detach()
        found[name] = {"layout": layout_digest(shapes), "features": sample(features).tolist()}
    model = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=84).eval()
    (tokens,) = model.get_intermediate_layers(colour(image(84), model.pretrained_cfg), [7])
    found["dinov2_small"] = {"features": sample(tokens.detach().mean(1)).tolist()}
    lines = (f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in found.items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
