"""Batched L2 DeepFool (Moosavi-Dezfooli, Fawzi and Frossard, 2016).

Each step runs the network forwards once, on the unfinished samples only. The first step looks at every
class; later ones follow the few that it found nearest. Steps are solved inside the input's bounds, where
clipping them afterwards would fall short of the boundary and need more of them. The first steps go
only part of the way, since following a curved boundary's gradient finds a nearer point than one leap does.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wiggleroom._core.errors import InputError, whole_number
from wiggleroom.adapters import outputs
from wiggleroom.adapters.backends import evaluating, tensor_of, torch_module

_FOLLOWED = 3
_FIRST_SHARES = (1 / 3, 1 / 2)


@dataclass(frozen=True, eq=False)
class DeepFoolResult:
    """Where `found` is false, the point is the input itself and the distance is inf."""

    points: Any
    distance: Any
    found: Any


def deepfool(
    module: Any,
    x: Any,
    *,
    bounds: tuple[float, float] | None = (0, 1),
    overshoot: float = 0.02,
    steps: int = 50,
    candidates: int | None = None,
    batch_size: int = 128,
) -> DeepFoolResult:
    """For each input, a nearby point to which a PyTorch model gives another label.

    The distance, overshoot included, bounds that to the decision boundary from above. `candidates` limits the
    search to that many of the top classes. The result holds tensors if `x` is one, else NumPy arrays.
    """
    torch = torch_module()
    for name, value, least in (("steps", steps, 1), ("batch_size", batch_size, 1), ("candidates", candidates or 2, 2)):
        whole_number(value, name, least)
    with evaluating(module) as like:
        inputs = torch.as_tensor(x).detach().to(like).clone()
        if not overshoot >= 0 or inputs.ndim < 2 or not len(inputs) or not inputs.isfinite().all():
            raise InputError("DeepFool needs a batch of finite inputs, and an overshoot that is not negative.")
        if bounds is not None and not bounds[0] <= inputs.min() <= inputs.max() <= bounds[1]:
            raise InputError(
                f"The inputs run from {inputs.min():g} to {inputs.max():g}, outside bounds={bounds}. Pass theirs, "
                "or None."
            )
        try:
            with torch.no_grad():
                trial = tensor_of(module(inputs[:batch_size]))
            kind = outputs.meaning(trial.double().cpu().numpy(), len(inputs[:batch_size]))
        except (RuntimeError, ValueError) as error:
            raise InputError(f"The model fails on inputs of shape {tuple(inputs.shape)}: {error}") from error

        def logits(batch: Any) -> Any:
            return outputs.as_logits(tensor_of(module(batch)), kind, torch)

        parts = [fool(logits, batch, bounds, overshoot, steps, candidates) for batch in inputs.split(batch_size)]
    found = (torch.cat(part) for part in zip(*parts, strict=True))
    return DeepFoolResult(*(part.to(x.device) if torch.is_tensor(x) else part.cpu().numpy() for part in found))


def fool(
    logits: Callable[[Any], Any],
    x: Any,
    bounds: Any,
    overshoot: float = 0.02,
    steps: int = 50,
    candidates: int | None = None,
) -> tuple[Any, Any, Any]:
    """One batch: the points, their distances, and which were found."""
    torch = torch_module()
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
            gap, normal, reach = _nearest_boundary(scores, current, label, rivals, (low, high), step)
        stride = _stride(gap, normal, low - current.detach(), high - current.detach())
        rivals = rivals.gather(1, reach.argsort(1)[:, :_FOLLOWED])
        going = ~done & stride.isfinite().all(1) & stride.any(1)
        active = active[going]
        label = label[going]
        rivals = rivals[going]
        if not len(active):
            break
        share, stretch = (_FIRST_SHARES[step], 1) if step < min(len(_FIRST_SHARES), steps - 1) else (1, 1 + overshoot)
        moved[active] += share * stride[going]
        points[active] = (start[active] + stretch * moved[active]).clamp(low, high)
    points = torch.where(found[:, None], points, start)
    return points.view_as(x), (points - start).norm(dim=1).masked_fill(~found, torch.inf), found


def _nearest_boundary(
    scores: Any, current: Any, label: Any, rivals: Any, bounds: tuple[float, float], step: int
) -> tuple[Any, Any, Any]:
    """The score gap and gradient of the nearest linearised boundary, and the distance to each rival's."""
    torch = torch_module()
    low, high = bounds
    if not scores.requires_grad:
        raise InputError("DeepFool needs gradients, and this model's outputs have none.")
    leads = scores.gather(1, rivals) - scores.gather(1, label[:, None])
    rounding = (
        8 * torch.finfo(scores.dtype).eps * (scores.detach().nan_to_num(neginf=0).abs().amax(1, keepdim=True) + 1e-3)
    )
    gaps = (rounding * (1 + step) ** 2 - leads.detach()).clamp(min=0)  # A point exactly on the boundary is not past it.
    reach = torch.full_like(gaps, torch.inf)
    normal = torch.zeros_like(current)
    for rival in range(rivals.shape[1]):
        (slope,) = torch.autograd.grad(leads[:, rival].sum(), current, retain_graph=True)
        slope = slope.masked_fill(((current <= low) & (slope < 0)) | ((current >= high) & (slope > 0)), 0)
        distance = (gaps[:, rival] / slope.norm(dim=1)).nan_to_num(torch.inf, torch.inf)
        normal = torch.where((distance < reach.amin(1))[:, None], slope, normal)
        reach[:, rival] = distance
    return gaps.gather(1, reach.argmin(1, keepdim=True)), normal, reach


def _stride(gap: Any, normal: Any, down: Any, up: Any) -> Any:
    """The shortest step within [down, up] that closes the gap, by Newton's method on its length."""
    length = gap / normal.square().sum(1, keepdim=True)
    for _ in range(4):
        stride = (length * normal).clamp(down, up)
        free = (normal * (stride == length * normal)).square().sum(1, keepdim=True)
        length = length + ((gap - (stride * normal).sum(1, keepdim=True)) / free).nan_to_num(0, 0, 0)
    return (length * normal).clamp(down, up)
