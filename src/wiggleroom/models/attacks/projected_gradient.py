"""Projected gradient ascent, in a ball or in a box: for testing a model, and for training one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from wiggleroom._core.pytorch import torch

ATTACK_STEPS = 20
UNIT_RANGE = (0.0, 1.0)

Logits: TypeAlias = Callable[["torch.Tensor"], "torch.Tensor"]  # a model, as a function with gradients
Bounds: TypeAlias = tuple[float, float] | None  # of every value of an input


class Region(NamedTuple):
    """Where each input may move."""

    project: Callable[[torch.Tensor], torch.Tensor]
    advance: Callable[[torch.Tensor], torch.Tensor]  # the move along a gradient from the centre to the edge


class Attacked(NamedTuple):
    found: torch.Tensor  # whether each input has a point in its region that the model labels otherwise
    points: torch.Tensor


def box(low: torch.Tensor, high: torch.Tensor) -> Region:
    return Region(lambda points: points.clamp(low, high), lambda slope: slope.sign() * (high - low) / 2)


def ball(x: torch.Tensor, norm: str, radius: float | torch.Tensor, bounds: Bounds) -> Region:
    """`radius` is one number, or one for each input."""
    radii = _for_each_input(torch.as_tensor(radius).to(x), x)
    low, high = bounds or (-torch.inf, torch.inf)

    def length(vectors: torch.Tensor) -> torch.Tensor:
        lengths: torch.Tensor = torch.linalg.vector_norm(vectors, dim=tuple(range(1, x.ndim)), keepdim=True)
        return lengths.clamp(min=1e-30)

    def project(points: torch.Tensor) -> torch.Tensor:
        offset = points - x
        offset = offset.clamp(-radii, radii) if norm == "linf" else offset * (radii / length(offset)).clamp(max=1)
        return (x + offset).clamp(low, high)

    def advance(slope: torch.Tensor) -> torch.Tensor:
        return radii * (slope.sign() if norm == "linf" else slope / length(slope))

    return Region(project, advance)


def hardest(logits: Logits, x: torch.Tensor, labels: torch.Tensor, region: Region, steps: int) -> torch.Tensor:
    """Points of high loss to train on, from a random start."""
    points = region.project(x + region.advance(torch.randn_like(x)) * torch.rand_like(x))
    for _ in range(steps):
        loss = torch.nn.functional.cross_entropy(logits(points.requires_grad_()), labels, reduction="sum")
        (slope,) = torch.autograd.grad(loss, points)
        points = region.project(points.detach() + 2.5 / steps * region.advance(slope))
    return points


def attack(
    logits: Logits, x: torch.Tensor, labels: torch.Tensor, region: Region, steps: int = ATTACK_STEPS
) -> Attacked:
    """Search each input's region for a point that does not get its label."""
    points = x.clone()
    found = torch.zeros(len(x), dtype=torch.bool, device=x.device)
    for step in range(steps + 1):
        active = (~found).nonzero()[:, 0]
        with torch.enable_grad():
            current = points[active].requires_grad_()
            scores = logits(current)
            own = labels[active, None]
            found[active] = scores.argmax(1) != own[:, 0]
            if step == steps or found.all():
                break
            # A soft maximum over the other classes does not vanish where the model is sure, as the loss would.
            lead = scores.scatter(1, own, -torch.inf).logsumexp(1) - scores.gather(1, own)[:, 0]
            slope = torch.zeros_like(x)
            slope[active] = torch.autograd.grad(lead.sum(), current)[0].nan_to_num()
        stride = max(1 - step / (0.6 * steps), 0.1)
        moved = region.project(points + stride * region.advance(slope))
        points = torch.where(_for_each_input(found, x), points, moved)
    return Attacked(found, points)


def _for_each_input(values: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """Shaped so that they broadcast over the batch `x`."""
    return values.reshape(-1, *[1] * (x.ndim - 1))
