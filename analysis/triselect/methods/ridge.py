"""Ridge regression (Hoerl and Kennard 1970): RSS / 2n + λ sum_j b_j^2 / (2 s_y), as in glmnet.

Each sample is reduced once, in the smaller of its row and column spaces, for every λ.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import eigh, lapack

from triselect.arrays import Floats
from triselect.methods.penalised import SPACING, Path, Penalised, Penalty
from triselect.methods.protocol import Branch, Models
from triselect.methods.regression import solve
from triselect.methods.sample import Sample
from triselect.methods.tuning import Tuner

BLOCK = 25


@dataclass(frozen=True)
class RidgePath(Penalised):
    def branches(self, tuner: Tuner) -> Iterator[Branch]:
        if self.lambdas is None:
            # glmnet's start, but eight decades for its four, which often end short of the minimum.
            start = 1000 * Path(tuner.sample, Penalty(), self.tol).lambda_max()
            grid = start * SPACING ** np.arange(200)
        else:
            grid = np.array(self.lambdas, float)
        yield Branch(partial(self._walk, grid), "lambda", grid)

    def _walk(self, grid: Floats, sample: Sample) -> Iterator[Models]:
        fit = _logistic(sample, self.tolerance(sample)) if sample.binary else _gaussian(sample)
        for start in range(0, len(grid), BLOCK):
            yield fit(grid[start : start + BLOCK])


def _gaussian(sample: Sample) -> Callable[[Floats], Models]:
    forced, wide = sample.forced, sample.z.shape[1] > sample.distinct
    if wide:
        rows, right = sample.weighted_rows(), sample.weighted_outcome()
        cross = rows[:, forced].T @ rows
    else:
        cross = sample.gram[forced]
    # Forced columns are projected out, then fitted to what the others leave.
    effects = solve(cross[:, forced], np.column_stack([cross, sample.xty[forced]]))
    if not wide:
        matrix = sample.gram - cross.T @ effects[:, :-1]
        right = sample.xty - cross.T @ effects[:, -1]
    else:
        if forced.any():
            right = right - rows[:, forced] @ effects[:, -1]
            rows = rows - rows[:, forced] @ effects[:, :-1]
        matrix = rows @ rows.T
    shifted = _shifted_solver(matrix, right)

    def fit(lambdas: Floats) -> Models:
        solution = shifted(lambdas / (sample.y_scale or 1.0))
        b = sample.from_rows(solution) if wide else solution
        b[:, forced] = 0.0
        b[:, sample.inverse_scale == 0] = 0.0
        b[:, forced] = effects[:, -1] - b @ effects[:, :-1].T
        return Models.standardised(sample, b, sample.y_mean)

    return fit


def _shifted_solver(matrix: Floats, right: Floats) -> Callable[[Floats], Floats]:
    """Solve (matrix + s I) x = right for many s. Tridiagonal form costs a third of eigenvectors."""
    m = len(right)
    if m == 1:
        return lambda shifts: right / (matrix[0] + shifts[:, None])
    reflectors, diagonal, beside, tau, _ = lapack.dsytrd(matrix.T, lower=True, lwork=32 * m)
    reflectors = np.asfortranarray(reflectors[1:, :-1])

    def rotate(vectors: Floats, way: str) -> Floats:
        rest = lapack.dormqr("L", way, reflectors, tau, vectors[:, 1:].T, 64 * m + 4160)[0]
        return np.column_stack([vectors[:, 0], rest.T])

    rotated = rotate(right[None], "T")[0]

    def shifted(shifts: Floats) -> Floats:
        k = len(shifts)  # the systems are stacked into one long tridiagonal one
        long = (diagonal + np.maximum(shifts, 1e-12)[:, None]).ravel()
        stacked = lapack.dptsv(long, np.tile(np.append(beside, 0.0), k)[:-1], np.tile(rotated, k))
        return rotate(stacked[2].reshape(k, m), "N")

    return shifted


def _logistic(sample: Sample, tol: float) -> Callable[[Floats], Models]:
    forced = sample.forced
    if sample.z.shape[1] <= sample.distinct:
        return Path(sample, Penalty(0.0, 1.0), tol).fit
    # The penalty ignores rotation, so wide data are fitted on their principal components.
    rows, w = sample.weighted_rows(), sample.w[sample.w > 0]
    values, vectors = eigh(rows[:, ~forced] @ rows[:, ~forced].T, driver="evd")
    values, vectors = values[values > 1e-9], vectors[:, values > 1e-9]
    scores = np.column_stack([rows[:, forced], vectors]) / np.sqrt(w / sample.n)[:, None]
    kept = np.arange(scores.shape[1]) < forced.sum()
    rotated = Sample.of(scores, sample.y[sample.w > 0], w, binary=True, forced=kept)
    path = Path(rotated, Penalty(0.0, np.append(np.zeros(kept.sum()), 1 / values)), tol)

    def fit(lambdas: Floats) -> Models:
        models = path.fit(lambdas)
        b = sample.from_rows(models.coef[:, ~kept] / values @ vectors.T)
        b[:, forced] = models.coef[:, kept]
        return Models.standardised(sample, b, models.intercept, models.notes)

    return fit
