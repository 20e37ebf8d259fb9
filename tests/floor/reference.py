"""The hull classifier and an attack on it, done the slow way with general solvers. They import nothing of ours."""

import numpy as np
from scipy.optimize import lsq_linear, minimize


def soft_distance(z, samples, softness):
    """D and its nearest point. Rescaled, the solution of one bounded least squares problem gives the weights."""
    offsets = samples - z
    size = max(np.abs(offsets).max(), softness**0.5, 1e-300)
    system = np.vstack([offsets.T / size, softness**0.5 / size * np.eye(len(samples)), np.ones(len(samples))])
    weights = lsq_linear(system, np.eye(len(system))[-1], (0, np.inf), method="bvls", tol=1e-15).x
    weights /= weights.sum()
    offset = weights @ offsets
    return offset @ offset + softness * weights @ weights, offset


def distances(z, x, y, softness):
    return np.array([soft_distance(z, x[y == label], softness)[0] for label in np.unique(y)])


def least_lead(z, own, rival, softness, radius, bounds, random, tries=3):
    """The least D_rival - D_own that a search finds within the radius and the bounds."""
    own, rival = own - z, rival - z
    low, high = (-np.inf, np.inf) if bounds is None else (np.minimum(bounds[0] - z, 0), np.maximum(bounds[1] - z, 0))

    def lead(share):
        move = np.clip(radius * share / max(1, np.linalg.norm(share)), low, high)
        (near, to_own), (far, to_rival) = (soft_distance(move, side, softness) for side in (own, rival))
        seen.append(far - near)
        return (far - near) / radius**2, 2 * (to_own - to_rival) / radius

    seen = []
    box = list(zip(np.broadcast_to(low, z.shape) / radius, np.broadcast_to(high, z.shape) / radius, strict=True))
    ball = {"type": "ineq", "fun": lambda share: 1 - share @ share, "jac": lambda share: -2 * share}
    for start in (np.zeros(len(z)), *random.normal(size=(tries - 1, len(z)))):
        minimize(lead, start, jac=True, method="SLSQP", bounds=box, constraints=ball, options={"maxiter": 15})
    return min(seen)


def by_projected_gradients(z, members, softness):
    """For a class that is too large for the above, and a softness that is not small."""
    rate = 1 / (np.linalg.norm(members - members.mean(axis=0), 2) ** 2 + softness)
    weights = np.full(len(members), 1 / len(members))
    for _ in range(400):
        moved = weights - rate * (members @ (weights @ members - z) + softness * weights)
        level = np.max((np.cumsum(np.sort(moved)[::-1]) - 1) / np.arange(1, len(moved) + 1))
        weights = np.maximum(moved - level, 0)
    return np.sum((z - weights @ members) ** 2) + softness * weights @ weights
