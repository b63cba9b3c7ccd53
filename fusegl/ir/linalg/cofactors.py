"""The derivative of a determinant, which a plan has the host compute."""

import numpy as np


def cofactors(a: np.ndarray) -> np.ndarray:
    """Of each matrix in a stack. The inverse gives them accurately even if it is ill-conditioned."""
    with np.errstate(all="ignore"):
        determinants = np.linalg.det(a)[..., None, None]
        is_singular = abs(determinants) < np.finfo(a.dtype).tiny
        result = determinants * np.linalg.inv(np.where(is_singular, np.eye(a.shape[-1], dtype=a.dtype), a)).mT
        chosen = is_singular[..., 0, 0] & np.isfinite(a).all((-2, -1))
        u, s, vh = np.linalg.svd(a[chosen])
        others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[:, None, :]).prod(-1)
        result[chosen] = np.linalg.det(u @ vh)[:, None, None] * ((u * others[:, None, :]) @ vh).conj()
    return result
