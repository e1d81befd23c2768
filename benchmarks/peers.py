"""What users run today: plain PyTorch scripts, lightly and fastai, each with its usual settings.

They keep PyTorch's defaults (float32, contiguous tensors, Pillow transforms) unless they are `tuned`.
python benchmarks/peers.py JOB EPOCHS [DEVICE] trains one and prints its validation accuracy at each epoch.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Subset
from torchvision import datasets, models
from torchvision import transforms as T

from vx.inference.hardware import choose_hardware

DATA = Path(os.environ["VX_DATA"]).absolute()
CIFAR = {"mean": (0.4914, 0.4822, 0.4465), "std": (0.2023, 0.1994, 0.2010)}


@dataclass
class Peer:
    network: nn.Module
    optimizer: torch.optim.Optimizer
    loader: DataLoader
    loss: Callable  # Of (views, labels).
    score: Callable  # Of the device.
    anneals: bool = False

    def steps(self, device, tuned=False):
        """Train for an epoch, and yield the number of images in each step.

        `tuned` adds the two lines that most speed such a script up: channels-last, and bfloat16 if fast.
        """
        layout = torch.channels_last if tuned else torch.contiguous_format
        is_mixed = tuned and choose_hardware(device).precision == "bfloat16"
        self.network.to(device, memory_format=layout).train()
        for batch, labels in self.loader:
            views = [
                view.to(device, memory_format=layout)
                for view in (batch if isinstance(batch, list) else [batch])
            ]
            self.optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=is_mixed):
                loss = self.loss(views, labels.to(device))
            loss.backward()
            self.optimizer.step()
            loss.item()
            yield len(labels)


def encoder_for_32px(build):
    encoder = build()
    encoder.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    encoder.maxpool, encoder.fc = nn.Identity(), nn.Identity()
    return encoder


def flowers(transform, held_out=False):
    """Every fifth image is held out."""
    folder = datasets.ImageFolder(DATA / "flower_photos", transform)
    return Subset(folder, [i for i in range(len(folder)) if (i % 5 == 0) == held_out])


def nearest_neighbour_score(encoder, batch_size):
    whole = T.Compose([T.Resize((32, 32)), T.ToTensor(), T.Normalize(**CIFAR)])

    def embed(images, device):
        pairs = [(F.normalize(encoder(x.to(device))).cpu(), y) for x, y in DataLoader(images, batch_size)]
        return map(torch.cat, zip(*pairs, strict=True))

    def score(device):
        (bank, known), (queries, truth) = (embed(flowers(whole, held), device) for held in (False, True))
        return (known[(queries @ bank.T).argmax(1)] == truth).float().mean().item()

    return score


def simclr():
    encoder = encoder_for_32px(models.resnet50)
    head = (nn.Linear(2048, 512, bias=False), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 128))
    network = nn.Sequential(encoder, *head)
    colour = [T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8), T.RandomGrayscale(0.2)]
    geometry = [T.RandomResizedCrop(32), T.RandomHorizontalFlip()]
    view = T.Compose([*geometry, *colour, T.ToTensor(), T.Normalize(**CIFAR)])
    loader = DataLoader(flowers(lambda image: [view(image), view(image)]), 32, shuffle=True, drop_last=True)

    def loss(views, labels):
        unit = F.normalize(torch.cat([network(each) for each in views]))
        twins = (torch.arange(len(unit), device=labels.device) + len(labels)) % len(unit)
        return F.cross_entropy((unit @ unit.T / 0.5).fill_diagonal_(-torch.inf), twins)

    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    return Peer(network, optimizer, loader, loss, nearest_neighbour_score(encoder, 32))


def lightly():
    """The settings of lightly's own CIFAR-10 benchmark."""
    os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # Or importing it asks a server for news.
    from lightly.loss import NTXentLoss
    from lightly.models.modules import SimCLRProjectionHead
    from lightly.transforms import SimCLRTransform

    encoder, criterion = encoder_for_32px(models.resnet18), NTXentLoss()
    network = nn.Sequential(encoder, SimCLRProjectionHead(512, 512, 128))
    views = SimCLRTransform(input_size=32, cj_strength=0.5, gaussian_blur=0.0, normalize=CIFAR)
    return Peer(
        network,
        torch.optim.SGD(network.parameters(), 0.06, momentum=0.9, weight_decay=5e-4),
        DataLoader(flowers(views), 128, shuffle=True, drop_last=True, num_workers=2),
        lambda views, _: criterion(*map(network, views)),
        nearest_neighbour_score(encoder, 128),
        anneals=True,
    )


def food_in_memory(split, *transforms):
    folder = datasets.ImageFolder(DATA / "food-11" / split, T.Compose([*transforms, T.ToTensor()]))
    folder.loader = {path: T.Resize((224, 224))(folder.loader(path)) for path, _ in folder.samples}.get
    return folder


def food_classifier(network):
    train = food_in_memory("training/labeled", T.RandomResizedCrop(224), T.RandomRotation(50))
    validation = food_in_memory("validation")

    def score(device):
        guesses = torch.cat([network(x.to(device)).argmax(1).cpu() for x, _ in DataLoader(validation, 16)])
        return (guesses == torch.tensor(validation.targets)).float().mean().item()

    return Peer(
        network,
        torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=1e-4),
        DataLoader(train, 16, shuffle=True),
        lambda views, labels: F.cross_entropy(network(*views), labels),
        score,
    )


def cnn():
    network = nn.Sequential()
    for before, after in zip((3, 64, 128, 256), (64, 128, 256, 512), strict=True):
        network.extend(
            [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)]
        )
    network.extend([nn.MaxPool2d(2), nn.Flatten(), nn.Linear(25088, 1000), nn.ReLU(), nn.Linear(1000, 11)])
    return food_classifier(network)


def finetune():
    import timm

    return food_classifier(timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=11))


def train_with_fastai(epochs, device):
    """Its standard recipe: an epoch on the head, and then `epochs` on the whole network."""
    from fastai.vision import all as fastai

    fastai.set_seed(0)
    food = DATA / "food-11"
    files = fastai.get_image_files(food / "training/labeled") + fastai.get_image_files(food / "validation")
    loaders = fastai.DataBlock(
        blocks=(fastai.ImageBlock, fastai.CategoryBlock),
        splitter=fastai.FuncSplitter(lambda path: path.parents[1].name == "validation"),
        get_y=fastai.parent_label,
        item_tfms=fastai.Resize(224),
        batch_tfms=fastai.aug_transforms(),
    ).dataloaders(files, bs=32, device=device)
    learner = fastai.vision_learner(loaders, "resnet18.tv_in1k", metrics=fastai.accuracy)
    with learner.no_bar(), learner.no_logging():
        learner.fine_tune(epochs)
    print(learner.recorder.values[-1][-1])


PEERS = {build.__name__: build for build in (simclr, lightly, cnn, finetune)}


def train(job, epochs, device="cpu"):
    if job == "fastai":
        return train_with_fastai(epochs, device)
    torch.manual_seed(0)
    peer = PEERS[job]()
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(peer.optimizer, epochs)
    for _ in range(epochs):
        sum(peer.steps(device))
        if peer.anneals:
            schedule.step()
        peer.network.eval()
        with torch.no_grad():
            print(peer.score(device), flush=True)


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]), *sys.argv[3:])
