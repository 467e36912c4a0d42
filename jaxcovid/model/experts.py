"""The models of earlier runs, which a recipe joins to its own network."""

from ..errors import JaxcovidError
from ..recipes import Recipe
from .model import Model
from .saving import load

_HOW_TO_MAKE = {
    "findings": "`jaxcovid train CHEXPERT_OR_NIH --recipe expert-findings --out findings`",
    "pneumonia": "`jaxcovid train KERMANY --recipe expert-pneumonia --out pneumonia`",
}


def check_experts(recipe: Recipe) -> None:
    if missing := [expert.name for expert in recipe.experts if expert.model is None]:
        commands = [_HOW_TO_MAKE.get(name, f"`jaxcovid train DATA --out {name}`") for name in missing]
        raise JaxcovidError(
            f"{recipe.name} needs experts: make them with {' and '.join(commands)}, then add "
            f"{' '.join(f'--expert {name}={name}' for name in missing)}."
        )


def load_experts(recipe: Recipe) -> list[Model]:
    check_experts(recipe)
    models = [load(str(expert.model)) for expert in recipe.experts]
    for expert, model in zip(recipe.experts, models, strict=True):
        if model.recipe.classifier != "softmax":
            raise JaxcovidError(
                f"The expert in {expert.model} has no softmax: train it with --classifier softmax."
            )
    return models
