"""Training images a second: vx beside a plain PyTorch script with the same network, batch and augmentation.

    VX_DATA=... python benchmarks/training.py [JOB...]

Each measurement is a process of its own, and the two sides take turns. Both include the data path, and
both leave out two warm-up steps. A SimCLR image counts once for its two views.
"""

import json
import resource
import statistics
import subprocess
import sys
import time
from itertools import islice

import torch
from torch import nn
from torch.nn import functional as F
from torchvision import datasets, models
from torchvision import transforms as T

import vx
from vx.recipe.load import load_recipe
from vx.runs.prepare import Data, set_up
from vx.training.hardware import keep_freed_memory
from vx.training.loop import Trainer

JOBS = {"simclr": "simclr_flowers_resnet50", "cnn": "food11_cnn"}
WARM_UP, STEPS, ROUNDS = 2, 6, 2


def vx_steps(job):
    keep_freed_memory()
    recipe = load_recipe(JOBS[job])
    data, stage = Data(recipe), recipe.stages[0]
    setup = set_up(recipe, data, stage, None)
    trainer = Trainer(setup.strategy, stage.train, None, setup.seed, setup.origin)
    for batch in trainer.sampler.batches(setup.strategy.streams()[0], [0]):
        trainer.train_step([batch], 0.5).item()
        yield len(batch.labels)


def plain_simclr():
    network = models.resnet50()
    network.conv1, network.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    network.fc = nn.Sequential(
        nn.Linear(2048, 512, bias=False), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 128)
    )
    colour = [T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8), T.RandomGrayscale(0.2)]
    normalise = T.Normalize((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010))
    view = T.Compose([T.RandomResizedCrop(32), T.RandomHorizontalFlip(), *colour, T.ToTensor(), normalise])
    images = datasets.ImageFolder(vx.data_dir() / "flower_photos", lambda image: (view(image), view(image)))

    def loss(views, labels):
        unit = F.normalize(torch.cat([network(each.to(labels.device)) for each in views]))
        twins = (torch.arange(len(unit), device=labels.device) + len(labels)) % len(unit)
        return F.cross_entropy((unit @ unit.T / 0.5).fill_diagonal_(-torch.inf), twins)

    return network, torch.optim.Adam(network.parameters(), 1e-3), images, 32, loss


def plain_cnn():
    network = nn.Sequential()
    for before, after in zip((3, 64, 128, 256), (64, 128, 256, 512), strict=True):
        network.extend(
            [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)]
        )
    network.extend([nn.MaxPool2d(2), nn.Flatten(), nn.Linear(25088, 1000), nn.ReLU(), nn.Linear(1000, 11)])
    images = datasets.ImageFolder(vx.data_dir() / "food-11/training/labeled")
    images.loader = {
        path: images.loader(path).resize((224, 224)) for path, _ in images.samples
    }.get  # In memory.
    images.transform = T.Compose([T.RandomResizedCrop(224), T.RandomRotation(50), T.ToTensor()])

    def loss(batch, labels):
        return F.cross_entropy(network(batch.to(labels.device)), labels)

    return network, torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=1e-4), images, 16, loss


def plain_steps(job):
    network, optimizer, images, batch_size, loss = {"simclr": plain_simclr, "cnn": plain_cnn}[job]()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network.to(device)
    for batch, labels in torch.utils.data.DataLoader(images, batch_size, shuffle=True):
        value = loss(batch, labels.to(device))
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        value.item()
        yield len(labels)


def measure(side, job):
    steps = {"vx": vx_steps, "plain": plain_steps}[side](job)
    list(islice(steps, WARM_UP))
    began = time.perf_counter()
    speed = sum(islice(steps, STEPS)) / (time.perf_counter() - began)
    print(json.dumps([speed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6]))


def main(jobs):
    for job in jobs:
        results = {"plain": [], "vx": []}
        for _ in range(ROUNDS):
            for side, found in results.items():
                found.append(
                    json.loads(subprocess.check_output([sys.executable, __file__, "--one", side, job]))
                )
        medians = {side: statistics.median(speed for speed, _ in found) for side, found in results.items()}
        for side, found in results.items():
            speeds, peaks = zip(*found, strict=True)
            print(
                f"{job} {side}: {medians[side]:.1f} images/s "
                f"({min(speeds):.1f} to {max(speeds):.1f}), {max(peaks):.1f} GB"
            )
        print(f"{job}: {medians['vx'] / medians['plain']:.1f}x")


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--one"] else main(sys.argv[1:] or JOBS)
