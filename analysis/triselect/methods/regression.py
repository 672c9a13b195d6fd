"""Unpenalised least squares and logistic regression on a few chosen columns."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from triselect.arrays import Floats, Ints
from triselect.methods.protocol import Models
from triselect.methods.sample import Sample

# A column is aliased when the others leave less than this share of its variance.
ALIASED = 1e-10
NEWTON_STEPS = 25
SEPARATION = "the outcome is separated, so logistic estimates are not reliable"


@dataclass(frozen=True)
class Regression:
    coef: Floats
    intercept: float
    deviance: float  # the residual sum of squares, for least squares
    converged: bool  # false when a binary outcome is separated


def solve(gram: Floats, right: Floats) -> Floats:
    """Solve normal equations. Aliased columns get zero, the later ones first."""
    scale = np.sqrt(np.diag(gram))
    scale = np.divide(1.0, scale, out=np.zeros_like(scale), where=scale > 0)
    unit = gram * scale * scale[:, None]
    solution = np.zeros(right.shape)
    kept = np.flatnonzero(scale)
    while len(kept):
        factor, failed = lapack.dpotrf(unit[np.ix_(kept, kept)], lower=True)
        pivots = np.diag(factor)[: failed - 1 if failed else None] ** 2
        small = np.flatnonzero(pivots < ALIASED)
        if not failed and not len(small):
            rescaled = lapack.dpotrs(factor, (right[kept].T * scale[kept]).T, lower=True)[0]
            solution[kept] = (rescaled.T * scale[kept]).T
            break
        kept = np.delete(kept, small[0] if len(small) else failed - 1)
    return solution


def deviance(y: Floats, eta: Floats, binary: bool) -> Floats:
    """Each row's deviance at the linear predictor `eta`."""
    return 2 * (np.logaddexp(0, eta) - y * eta) if binary else (y - eta) ** 2


def regress(
    x: Floats, y: Floats, w: Floats, binary: bool, start: Floats | None = None
) -> Regression:
    """Fit y on an intercept and x with frequency weights; `start` holds initial slopes."""
    rows = np.flatnonzero(w)
    x, y, w = x[rows], y[rows], w[rows]
    origin, y_mean = x[0], w @ y / w.sum()
    x = x - origin  # so that a constant column is exactly zero
    centre = w @ x / w.sum()
    x = np.column_stack([np.ones(len(y)), x - centre])
    beta, converged = np.zeros(x.shape[1]), True
    if binary:
        share = np.clip(y_mean, 1e-10, 1 - 1e-10)
        beta[0] = np.log(share / (1 - share))
        if start is not None:
            beta[1:] = start
        beta, converged = _newton(x, y, w, beta)
    else:
        beta = solve((x.T * w) @ x, w * (y - y_mean) @ x)
        beta[0] += y_mean
    intercept = beta[0] - (origin + centre) @ beta[1:]
    return Regression(beta[1:], intercept, float(w @ deviance(y, x @ beta, binary)), converged)


def _newton(x: Floats, y: Floats, w: Floats, beta: Floats) -> tuple[Floats, bool]:
    eta = x @ beta
    loss = w @ deviance(y, eta, True)
    for _ in range(NEWTON_STEPS):
        mu = expit(eta)
        step = solve((x.T * (w * mu * (1 - mu))) @ x, w * (y - mu) @ x)
        move, previous = x @ step, loss
        while (loss := w @ deviance(y, eta + move, True)) > previous * (1 + 1e-12) + 1e-12:
            step, move = step / 2, move / 2
        beta, eta = beta + step, eta + move
        if previous - loss < 1e-9 * (loss + 0.1):
            break
    # Under separation the deviance settles while some log odds keep growing by about 1 a step.
    return beta, bool(np.abs(move).max() < 0.1)


def refit(sample: Sample, columns: Ints) -> Models:
    """The unpenalised model on these columns and the forced ones."""
    columns = np.union1d(columns, np.flatnonzero(sample.forced)).astype(np.int64)
    fit = regress(sample.z[:, columns], sample.y, sample.w, sample.binary)
    coef = np.zeros((1, sample.z.shape[1]))
    coef[0, columns] = fit.coef
    return Models(coef, np.array([fit.intercept]), {} if fit.converged else {0: SEPARATION})
