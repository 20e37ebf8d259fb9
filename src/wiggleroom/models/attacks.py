"""Projected gradient ascent, in a ball or in a box: for testing a model, and for training one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from wiggleroom.adapters.backends import torch_module

ATTACK_STEPS = 20


class Region(NamedTuple):
    """Where each input may move."""

    project: Callable[[Any], Any]
    advance: Callable[[Any], Any]  # the move along a gradient that crosses from the centre to the edge


def box(low: Any, high: Any) -> Region:
    return Region(lambda points: points.clamp(low, high), lambda slope: slope.sign() * (high - low) / 2)


def ball(x: Any, norm: str, radius: Any, bounds: tuple[float, float] | None) -> Region:
    """`radius` is one number, or one for each input."""
    torch = torch_module()
    radius = torch.as_tensor(radius).to(x).reshape(-1, *[1] * (x.ndim - 1))
    low, high = bounds or (-torch.inf, torch.inf)

    def length(vectors: Any) -> Any:
        return torch.linalg.vector_norm(vectors, dim=tuple(range(1, x.ndim)), keepdim=True).clamp(min=1e-30)

    def project(points: Any) -> Any:
        offset = points - x
        offset = offset.clamp(-radius, radius) if norm == "linf" else offset * (radius / length(offset)).clamp(max=1)
        return (x + offset).clamp(low, high)

    return Region(project, lambda slope: radius * (slope.sign() if norm == "linf" else slope / length(slope)))


def hardest(network: Any, x: Any, labels: Any, region: Region, steps: int) -> Any:
    """Points of high loss to train on, from a random start."""
    torch = torch_module()
    points = region.project(x + region.advance(torch.randn_like(x)) * torch.rand_like(x))
    for _ in range(steps):
        loss = torch.nn.functional.cross_entropy(network(points.requires_grad_()), labels, reduction="sum")
        (slope,) = torch.autograd.grad(loss, points)
        points = region.project(points.detach() + 2.5 / steps * region.advance(slope))
    return points


def attack(
    logits: Callable[[Any], Any], x: Any, labels: Any, region: Region, steps: int = ATTACK_STEPS
) -> tuple[Any, Any]:
    """Which inputs have a point in their region that the model labels otherwise, and those points."""
    torch = torch_module()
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
        points = torch.where(
            found.view(-1, *[1] * (x.ndim - 1)), points, region.project(points + stride * region.advance(slope))
        )
    return found, points
