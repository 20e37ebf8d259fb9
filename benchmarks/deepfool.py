"""DeepFool beside Foolbox's, on a small network trained on Fashion-MNIST. Both are warm; the best of three counts.

python benchmarks/deepfool.py
"""

import time

import foolbox
import torch

import wiggleroom as wr
from wiggleroom.models import deepfool
from wiggleroom.studies import cnn
from wiggleroom.studies.training import Images, seeded, train

IMAGES, BATCH = 512, 128


def main() -> None:
    data, cpu = wr.load("fashion-mnist"), torch.device("cpu")
    with seeded(0, cpu):
        network = cnn(data.shape, 10, width=8)
        list(train(network, Images.of(data.x[:20_000], data.y[:20_000].astype(int)), 2, cpu))
    network.requires_grad_(False)
    x = torch.tensor(wr.load("fashion-mnist", split="test").x[:IMAGES, None], dtype=torch.float32)
    labels, model, peer = (
        network(x).argmax(1),
        foolbox.PyTorchModel(network, (0, 1)),
        foolbox.attacks.L2DeepFoolAttack(),
    )
    attacks = {
        "wiggleroom": lambda: deepfool(network, x, batch_size=BATCH).points,
        "Foolbox": lambda: torch.cat(
            [peer.run(model, *batch) for batch in zip(x.split(BATCH), labels.split(BATCH), strict=True)]
        ),
    }
    print("| DeepFool | time | success | median distance |\n| --- | --- | --- | --- |")
    for name, attack in attacks.items():
        seconds = []
        for _ in range(4):
            start, points = time.perf_counter(), attack()
            seconds.append(time.perf_counter() - start)
        found, distance = network(points).argmax(1) != labels, (points - x).flatten(1).norm(dim=1)
        print(
            f"| {name} | {min(seconds[1:]):.2f} s | {found.float().mean():.1%} | {distance[found].median():.4f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
