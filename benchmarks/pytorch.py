"""The script that a user of PyTorch would write for mltool's `cnn`, `rnn` or `lstm` on 28x28 digits."""

import sys

import pandas as pd
import torch
from torch import nn


class Reader(nn.Module):
    def __init__(self, kind: type[nn.RNNBase]) -> None:
        super().__init__()
        self.cells = kind(28, 48, batch_first=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.cells(x.view(-1, 28, 28))[0][:, -1]


def network(name: str) -> nn.Module:
    if name != "cnn":
        return nn.Sequential(Reader(nn.LSTM if name == "lstm" else nn.RNN), nn.Linear(48, 10))
    return nn.Sequential(
        nn.Unflatten(1, (1, 28, 28)),
        *(nn.Conv2d(1, 8, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 10)),
    )


def read(path: str) -> tuple[torch.Tensor, torch.Tensor]:
    table = pd.read_csv(path)
    y = torch.tensor(table.pop("y").to_numpy())
    return torch.tensor(table.to_numpy("float32")) / 128, y


def train(name: str, path: str, epochs: str, rate: str) -> None:
    torch.manual_seed(0)
    (x, y), model = read(path), network(name)
    optimiser = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.99), weight_decay=0.02)
    steps = int(epochs) * -(-len(y) // 64)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, float(rate), steps, pct_start=0.05, cycle_momentum=False)
    for _ in range(int(epochs)):
        for rows in torch.randperm(len(y)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            if name != "cnn":
                nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimiser.step()
            schedule.step()
    torch.save(model.state_dict(), "peer.pt")


def accuracy(name: str, path: str) -> None:
    (x, y), model = read(path), network(name)
    model.load_state_dict(torch.load("peer.pt"))
    print((model.eval()(x).argmax(1) == y).double().mean().item())


if __name__ == "__main__":
    {"train": train, "accuracy": accuracy}[sys.argv[1]](*sys.argv[2:])
