"""What a PyTorch user would write for jaxcovid's whole jobs. Each runs as a process of its own:

python -m benchmarks.scripts_with_timm predict|frozen|transfer PATH
"""

import csv
import sys
from pathlib import Path

import cv2
import numpy as np
import timm
import torch

from benchmarks.rows.commands import HEAD_EPOCHS, TOP_EPOCHS

BATCH, SIZE = 16, 224
MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def network(name: str, classes: int) -> torch.nn.Module:
    return (
        timm.create_model(name, pretrained=True, num_classes=classes)
        .eval()
        .to(memory_format=torch.channels_last)
    )


def read(path: Path, *, clahe: bool = True) -> np.ndarray:
    grey = cv2.resize(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    return cv2.createCLAHE(2.0, (8, 8)).apply(grey) if clahe else grey


def standardised(grey: torch.Tensor) -> torch.Tensor:
    return ((grey[:, None] / 255 - MEAN) / DEVIATION).contiguous(memory_format=torch.channels_last)


@torch.inference_mode()
def outputs(model: torch.nn.Module, images: np.ndarray) -> torch.Tensor:
    return torch.cat([model(standardised(batch)) for batch in torch.from_numpy(images).split(BATCH)])


def predict(image: Path) -> None:
    print(outputs(network("densenet121.tv_in1k", 3), read(image)[None]).softmax(1))


def manifest_columns(manifest: Path, *names: str, clahe: bool = True) -> list[np.ndarray]:
    with manifest.open() as file:
        rows = list(csv.DictReader(file))
    images = np.stack([read(manifest.parent / row["path"], clahe=clahe) for row in rows])
    return [images, *(np.array([row[name] for row in rows]) for name in names)]


def frozen(manifest: Path) -> None:
    """DenseNet-121's embedding into an SVM: scored on the manifest's folds, then fitted on everything."""
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    images, labels, folds = manifest_columns(manifest, "label", "fold")
    features = outputs(network("densenet121.tv_in1k", 0), images).numpy()
    classifier = make_pipeline(StandardScaler(), SVC(C=10))
    predicted = cross_val_predict(classifier, features, labels, cv=PredefinedSplit(folds.astype(int)))
    classifier.fit(features, labels)
    print(f"Accuracy {np.mean(predicted == labels):.1%}")


def transfer(manifest: Path) -> None:
    """The layers, epochs, augmentation and learning rates of the recipe `transfer-resnet50`."""
    from torchvision.transforms import v2

    images, names, split = manifest_columns(manifest, "label", "split", clahe=False)
    classes, labels = np.unique(names, return_inverse=True)
    model, train, labels = (
        network("resnet50.a1_in1k", len(classes)),
        split == "train",
        torch.from_numpy(labels),
    )
    augment = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomRotation(10), v2.GaussianNoise(sigma=0.02)])

    def accuracy(part: np.ndarray) -> float:
        return float((outputs(model.eval(), images[part]).argmax(1) == labels[part]).float().mean())

    for layers, epochs, rate in [
        ([model.fc], HEAD_EPOCHS, 1e-2),
        ([model.layer4, model.fc], TOP_EPOCHS, 1e-4),
    ]:
        model.requires_grad_(False)
        trained = torch.nn.ModuleList(layers).requires_grad_(True)
        optimiser, rows = (
            torch.optim.Adam(trained.parameters(), rate),
            torch.from_numpy(np.flatnonzero(train)),
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * -(-len(rows) // 32))
        for _ in range(epochs):
            trained.train()
            for batch in rows[torch.randperm(len(rows))].split(32):
                grey = torch.cat([augment(torch.from_numpy(images[row])[None] / 255) for row in batch])
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(model(standardised(255 * grey)), labels[batch]).backward()
                optimiser.step()
                schedule.step()
            accuracy(split == "val")
    print(f"Accuracy {accuracy(split == 'test'):.1%}")


if __name__ == "__main__":
    {"predict": predict, "frozen": frozen, "transfer": transfer}[sys.argv[1]](Path(sys.argv[2]))
