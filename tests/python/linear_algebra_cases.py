"""Cases for factorizations of small matrices, whose batch varies."""

import torch
from torch import linalg as L


def square(image):
    """Far from singular, with rows that must be swapped."""
    return image[0].permute(1, 2, 0).double().unflatten(-1, (2, 2)) + 9 * (1 - torch.eye(2))


def tall(signal):
    return signal.mT[..., None].double() ** torch.arange(3)


def positive(signal):
    return tall(signal).mT @ tall(signal) + torch.eye(3)


CASES = [
    lambda image: (L.det(square(image)), *L.slogdet(square(image)), L.inv(square(image))),
    lambda signal: (L.solve(positive(signal), tall(signal).mT), positive(signal).float().logdet()),
    lambda image: (L.solve(square(image), image[0, :2, 0, 0].double()), *L.inv_ex(square(image))),
    lambda image: L.solve(square(image), square(image).cos(), left=False),
    lambda signal: (*L.lu_factor_ex(tall(signal)), *L.lu(tall(signal).mT)),
    lambda signal: torch.lu_unpack(*L.lu_factor(tall(signal))),
    lambda image: L.lu_solve(*L.lu_factor(square(image)), square(image).cos(), adjoint=True),
    lambda signal: (L.cholesky(positive(signal)), torch.cholesky(positive(signal), upper=True)),
    lambda signal: L.cholesky_ex(positive(signal) - 4 * torch.eye(3)).info,
    lambda signal: (tall(signal).mT.cholesky_solve(a := positive(signal)), a.cholesky_inverse()),
    lambda signal: L.solve_triangular(positive(signal), tall(signal), upper=True, left=False),
    lambda signal: tall(signal).mT.triangular_solve(positive(signal), False, True, True),
]
