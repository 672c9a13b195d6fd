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

BLOCK = 50
LOGISTIC_BLOCK = 10  # each λ then has a cost of its own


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
        block = LOGISTIC_BLOCK if sample.binary else BLOCK
        for start in range(0, len(grid), block):
            yield fit(grid[start : start + block])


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
    # With `right` as a border, the same reflections turn it into a multiple of the first axis.
    bordered = np.zeros((m + 1, m + 1), order="F")
    bordered[1:, 0], bordered[1:, 1:] = right, matrix.T
    reflectors, diagonal, beside, tau, _ = lapack.dsytrd(bordered, 1, 32 * (m + 1), True)
    reflectors = np.asfortranarray(reflectors[1:, :-1])
    rotated, beside = np.append(beside[0], np.zeros(m - 1)), np.append(beside[1:], 0.0)

    def shifted(shifts: Floats) -> Floats:
        k = len(shifts)  # the systems are stacked into one long tridiagonal one
        long = np.append(diagonal[1:] + np.maximum(shifts, 1e-12)[:, None], 1.0)
        stacked = lapack.dptsv(long, np.tile(beside, k), np.append(np.tile(rotated, k), 0.0))[2]
        vectors = stacked[:-1].reshape(k, m).T
        return lapack.dormqr("L", "N", reflectors, tau, vectors, 64 * k + 4160, True)[0].T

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
