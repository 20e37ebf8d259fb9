"""Soft hulls, the classifier that goes by them, and its certificates.

With V a class's samples as rows and λ its softness, the squared distance of z to its soft hull is

    D(z) = min over weights w ≥ 0 that sum to 1 of |z - Vᵀw|² + λ|w|².

Any weights bound D from above. Any vector u bounds it from below, by 2u·z - |u|² + min over v of (λ|v|² - 2v·Vu).
"""
