"""Examples 0 to 5 of "Golyadkin Confronts Perceptual Distance and Curvatures", with a plot for each.

python examples/perception.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import wiggleroom as wr
from wiggleroom.perception import FiniteSpace, NearestInSteps, Observer, WeberLine


def weber_line(figure: Figure) -> str:
    line, y = WeberLine(k=0.5), np.geomspace(0.2, 5, 400)
    axes = figure.subplots()
    axes.semilogx(y, line.steps(1, y), label="steps from 1")
    axes.semilogx(y, line.gate(1, y, n=2), "--", label="gated network: within 2 steps")
    axes.set_xlabel("stimulus")
    axes.legend()
    return f"1 is indiscriminable from {line.neighborhood(1)}, and {line.steps(1, 2.25)} steps from 2.25"


def flat_grey_walk(figure: Figure) -> str:
    observer, axes = Observer.weber(), figure.subplots()
    for seed in range(4):
        axes.plot(observer.random_walk(0.1, seed=seed), linewidth=1)
    axes.plot(observer.chain(0.1, 1.0), "k--", label="shortest chain")
    axes.set(xlabel="step", ylabel="grey")
    axes.legend()
    return f"dark grey is {observer.steps(0.1, 1.0)} steps from white, so all greys share one tile"


def digit_chain(figure: Figure) -> str:
    digits = wr.load("digits")
    chain = Observer.weber().chain(digits.x[3], digits.x[8])
    labels = NearestInSteps().fit(digits.x, digits.y).predict(chain)
    flip = int(np.argmax(labels != labels[0]))
    for axes, step in zip(figure.subplots(1, 4), (0, flip - 1, flip, len(chain) - 1), strict=True):
        axes.imshow(chain[step], cmap="gray", vmin=0, vmax=1)
        axes.set(title=f"step {step}: {labels[step]}", xticks=[], yticks=[])
    return f"the label changes between the Doppelgängers {flip - 1} and {flip} of a chain of {len(chain) - 1} steps"


def threshold_classifiers(figure: Figure) -> str:
    line, thresholds = WeberLine(k=0.5, measure=stats.halfnorm(scale=0.5**0.5)), np.linspace(0.05, 3, 24)
    axes = figure.subplots()
    axes.plot(thresholds, line.mass(thresholds), label="the paper's bound")
    axes.plot(thresholds, [line.failure_rate(threshold) for threshold in thresholds], label="failure rate")
    axes.set_xlabel("threshold")
    axes.legend()
    return f"at threshold 1 the bound is {line.mass(1):.6f}, and the failure rate {line.failure_rate(1):.6f}"


def ouroboros(figure: Figure) -> str:
    points = np.arange(5)
    space, axes = FiniteSpace(np.abs(points[:, None] - points) <= 1), figure.subplots()
    ((a, b, between),) = space.ouroboros_pairs([1, 3], [0, 1])
    for labels in ([0, 0, 0, 1, 1], [0, 0, 1, 1, 1]):
        axes.plot(space.latent_depth(labels), "o-", label=f"point {between} has the label {labels[between]}")
    axes.set(xlabel="point", ylabel="latent depth", xticks=points, yticks=range(3))
    axes.legend()
    return f"whichever label point {between} gets, it is adversarial to sample {a} or to sample {b}"


def separated_support(figure: Figure) -> str:
    measure = stats.rv_histogram(([1, 0, 1], [1, 1.2, 2, 2.6]), density=True)
    line, samples, labels = WeberLine(k=0.1, measure=measure), [1.05, 1.15, 2.1, 2.3, 2.5], [1, 1, 2, 2, 2]
    thresholds, axes = np.linspace(0.9, 2.7, 37), figure.subplots()
    axes.fill_between(thresholds, measure.pdf(thresholds) / 10, step="mid", alpha=0.2, label="density / 10")
    axes.plot(thresholds, [line.failure_rate(threshold) for threshold in thresholds], label="failure rate")
    axes.set_xlabel("threshold")
    axes.legend()
    margin, coverage = line.margin(samples, labels), line.coverage(samples)
    return f"the margin is {margin} and the coverage {coverage:g}; threshold 1.6 fails at {line.failure_rate(1.6):g}"


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "perception-examples")
    folder.mkdir(parents=True, exist_ok=True)
    examples = (weber_line, flat_grey_walk, digit_chain, threshold_classifiers, ouroboros, separated_support)
    for number, example in enumerate(examples):
        plot = Figure(figsize=(6, 3.2), layout="constrained")
        print(f"Example {number}: {example(plot)}.")
        plot.savefig(folder / f"example-{number}.png", dpi=120)
    print(f"The plots are in {folder}.")
