"""Batched L2 DeepFool (Moosavi-Dezfooli, Fawzi and Frossard, 2016).

Each step runs the network forwards once, on the unfinished samples only. The first step looks at every
class; later ones follow the few that it found nearest. Steps are solved inside the input's bounds, where
clipping them afterwards would fall short of the boundary and need more of them. The first steps go
only part of the way, since following a curved boundary's gradient finds a nearer point than one leap does.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple

from wiggleroom._core.errors import InputError, whole_number
from wiggleroom._core.pytorch import Batch, evaluating, scores_in, torch
from wiggleroom.models.attacks.projected_gradient import Bounds, Logits
from wiggleroom.models.loading.outputs import as_logits, output_kind

_FOLLOWED = 3  # rival classes, after the first step
_FIRST_SHARES = (1 / 3, 1 / 2)  # of the way to the boundary


@dataclass(frozen=True, eq=False)
class DeepFoolResult(Generic[Batch]):
    """Where `found` is false, the point is the input itself and the distance is inf."""

    points: Batch
    distance: Batch
    found: Batch


class _Boundary(NamedTuple):
    """Each input's nearest decision boundary, taken as flat."""

    gap: torch.Tensor  # in scores
    normal: torch.Tensor
    distances: torch.Tensor  # to that of each rival


def deepfool(
    module: Callable[[torch.Tensor], object],
    x: Batch,
    *,
    bounds: Bounds = (0, 1),
    overshoot: float = 0.02,
    steps: int = 50,
    candidates: int | None = None,
    batch_size: int = 128,
) -> DeepFoolResult[Batch]:
    """For each input, a nearby point to which a PyTorch model gives another label.

    The distance, overshoot included, bounds that to the decision boundary from above. `candidates` limits the
    search to that many of the top classes. The result holds tensors if `x` is one, else NumPy arrays.
    Every point lies within `bounds`, the least and greatest value of a feature, unless that is None.
    """
    whole_number(steps, "steps")
    whole_number(batch_size, "batch_size")
    whole_number(candidates or 2, "candidates", 2)
    with evaluating(module) as like:
        inputs = torch.as_tensor(x).detach().to(like).clone()
        _check_inputs(inputs, bounds, overshoot)
        logits = _logits_of(module, inputs, batch_size)
        parts = [
            deepfool_batch(logits, batch, bounds, overshoot, steps, candidates) for batch in inputs.split(batch_size)
        ]
    points = torch.cat([part.points for part in parts])
    distance = torch.cat([part.distance for part in parts])
    found = torch.cat([part.found for part in parts])
    if isinstance(x, torch.Tensor):
        return DeepFoolResult(points.to(x.device), distance.to(x.device), found.to(x.device))
    return DeepFoolResult(points.cpu().numpy(), distance.cpu().numpy(), found.cpu().numpy())


def _check_inputs(inputs: torch.Tensor, bounds: Bounds, overshoot: float) -> None:
    if not overshoot >= 0 or inputs.ndim < 2 or not len(inputs) or not inputs.isfinite().all():
        raise InputError("DeepFool needs a batch of finite inputs, and an overshoot that is not negative.")
    if bounds is not None and not bounds[0] <= inputs.min() <= inputs.max() <= bounds[1]:
        raise InputError(
            f"The inputs run from {inputs.min():g} to {inputs.max():g}, outside bounds={bounds}. Pass theirs, or None."
        )


def _logits_of(module: Callable[[torch.Tensor], object], inputs: torch.Tensor, batch_size: int) -> Logits:
    """The first batch shows what the module's outputs mean."""
    trial = inputs[:batch_size]
    try:
        with torch.no_grad():
            outputs = scores_in(module(trial))
        kind = output_kind(outputs.cpu().double().numpy(), len(trial))
    except (RuntimeError, ValueError) as error:
        raise InputError(f"The model fails on inputs of shape {tuple(inputs.shape)}: {error}") from error
    return lambda batch: as_logits(scores_in(module(batch)), kind)


def deepfool_batch(
    logits: Logits,
    x: torch.Tensor,
    bounds: Bounds,
    overshoot: float = 0.02,
    steps: int = 50,
    candidates: int | None = None,
) -> DeepFoolResult[torch.Tensor]:
    """One batch of inputs that have been checked."""
    start = x.flatten(1)
    low, high = bounds or (-torch.inf, torch.inf)
    points = start.clone()
    moved = torch.zeros_like(start)
    found = torch.zeros(len(x), dtype=torch.bool, device=x.device)
    active = torch.arange(len(x), device=x.device)
    label = None
    rivals = None
    for step in range(steps + 1):
        with torch.enable_grad():
            current = points[active].requires_grad_()
            scores = logits(current.view(-1, *x.shape[1:]))
            if label is None or rivals is None:
                label = scores.argmax(1)
                others = scores.detach().scatter(1, label[:, None], -torch.inf)
                rivals = others.topk(min(candidates or scores.shape[1], scores.shape[1]) - 1).indices
            # Success is what the model says of the very point that is returned.
            done = (scores.argmax(1) != label) & scores.isfinite().any(1) & ~scores.isnan().any(1)
            found[active[done]] = True
            if done.all() or step == steps:
                break
            if 2 * done.sum() > len(done):  # Another forward pass is cheaper than carrying the finished backwards.
                active = active[~done]
                label = label[~done]
                rivals = rivals[~done]
                done = done[~done]
                current = points[active].requires_grad_()
                scores = logits(current.view(-1, *x.shape[1:]))
            boundary = _nearest_boundary(scores, current, label, rivals, (low, high), step)
        stride = _stride(boundary, low - current.detach(), high - current.detach())
        rivals = rivals.gather(1, boundary.distances.argsort(1)[:, :_FOLLOWED])
        going = ~done & stride.isfinite().all(1) & stride.any(1)
        active = active[going]
        label = label[going]
        rivals = rivals[going]
        if not len(active):
            break
        partial = step < min(len(_FIRST_SHARES), steps - 1)
        share = _FIRST_SHARES[step] if partial else 1
        stretch = 1 if partial else 1 + overshoot
        moved[active] += share * stride[going]
        points[active] = (start[active] + stretch * moved[active]).clamp(low, high)
    points = torch.where(found[:, None], points, start)
    distance = (points - start).norm(dim=1).masked_fill(~found, torch.inf)
    return DeepFoolResult(points.view_as(x), distance, found)


def _nearest_boundary(
    scores: torch.Tensor,
    current: torch.Tensor,
    label: torch.Tensor,
    rivals: torch.Tensor,
    bounds: tuple[float, float],
    step: int,
) -> _Boundary:
    low, high = bounds
    if not scores.requires_grad:
        raise InputError("DeepFool needs gradients, and this model's outputs have none.")
    leads = scores.gather(1, rivals) - scores.gather(1, label[:, None])
    largest = scores.detach().nan_to_num(neginf=0).abs().amax(1, keepdim=True)
    rounding = 8 * torch.finfo(scores.dtype).eps * (largest + 1e-3)
    gaps = (rounding * (1 + step) ** 2 - leads.detach()).clamp(min=0)  # A point exactly on the boundary is not past it.
    distances = torch.full_like(gaps, torch.inf)
    normal = torch.zeros_like(current)
    for rival in range(rivals.shape[1]):
        (slope,) = torch.autograd.grad(leads[:, rival].sum(), current, retain_graph=True)
        slope = slope.masked_fill(((current <= low) & (slope < 0)) | ((current >= high) & (slope > 0)), 0)
        distance = (gaps[:, rival] / slope.norm(dim=1)).nan_to_num(torch.inf, torch.inf)
        normal = torch.where((distance < distances.amin(1))[:, None], slope, normal)
        distances[:, rival] = distance
    return _Boundary(gaps.gather(1, distances.argmin(1, keepdim=True)), normal, distances)


def _stride(boundary: _Boundary, down: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    """The shortest step within [down, up] that closes the gap, by Newton's method on its length."""
    gap, normal, _ = boundary
    length = gap / normal.square().sum(1, keepdim=True)
    for _ in range(4):
        stride = (length * normal).clamp(down, up)
        free = (normal * (stride == length * normal)).square().sum(1, keepdim=True)
        length = length + ((gap - (stride * normal).sum(1, keepdim=True)) / free).nan_to_num(0, 0, 0)
    return (length * normal).clamp(down, up)
