import socket
from typing import Any, Literal

import numpy as np
from torchvision import datasets

import vx

Name = Literal["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "KMNIST", "SVHN", "STL10"]
BY_SPLIT_NAME = ("SVHN", "STL10")  # These also store their channels first.
TIMEOUT = 30


def torchvision_dataset(*, dataset: Name = "CIFAR10") -> vx.Dataset:
    """CIFAR-10 and the like from torchvision, downloaded once into VX_DATA.

    dataset: Which one. Each keeps its own test split, and STL10 brings its unlabelled images.
    """
    splits = ("train", "test", "unlabeled") if dataset == "STL10" else ("train", "test")
    loaded = {split: load(dataset, split) for split in splits}
    classes = list(getattr(loaded["train"], "classes", "0123456789"))
    parts = {}
    for split, part in loaded.items():
        if dataset in BY_SPLIT_NAME:
            parts[split] = vx.from_arrays(part.data.transpose(0, 2, 3, 1), part.labels, classes, split)
        else:
            parts[split] = vx.from_arrays(np.asarray(part.data), np.asarray(part.targets), classes, split)
    return vx.Dataset(classes, parts["train"], test=parts["test"], unlabeled=parts.get("unlabeled", []))


def load(name: str, split: str) -> Any:
    kind, root = getattr(datasets, name), vx.data_dir()
    which = {"split": split} if name in BY_SPLIT_NAME else {"train": split == "train"}
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT)  # torchvision has no setting for it, and would wait for ever.
    try:
        return kind(str(root), download=True, **which)
    except (OSError, RuntimeError, EOFError) as error:
        if hasattr(kind, "mirrors"):
            raise vx.download_failed(kind.mirrors[0], root / name / "raw", error) from error
        address = kind.split_list[split][0] if name == "SVHN" else kind.url
        raise vx.download_failed(address, root, error) from error
    finally:
        socket.setdefaulttimeout(before)
