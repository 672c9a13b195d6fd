"""SparseStep (van den Burg, Groenen and Alfons 2017).

On standardised columns it minimises  RSS + λ sum_j b_j^2 / (b_j^2 + γ^2)  by repeated ridge fits,
while γ shrinks until the penalty simply counts the columns. So λ is the price of a column in RSS
and γ is a schedule. R's schedule is in the outcome's units. Ours is tied to λ, which frees it of
units and means that tuning λ tunes γ too. A binary outcome is selected by least squares, and the
survivors are refitted by logistic regression.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from triselect.arrays import Floats
from triselect.methods.descent import L2, UNCONVERGED, B, G, minimise
from triselect.methods.penalised import NOTES, Penalised
from triselect.methods.protocol import Branch, Models
from triselect.methods.regression import refit
from triselect.methods.sample import Sample
from triselect.methods.tuning import Tuner

BLOCK = 2
# γ over the root of λ / n: two updates at each level, as in R, from a light ridge to a count.
SCHEDULE = np.repeat(2.0 ** -np.arange(-1, 9), 2)
MAX_UPDATES = 10_000
# Given each column's ridge penalty and the last fit, an updater returns the next fit.
Updater = Callable[[Floats], Floats]


@dataclass(frozen=True)
class SparseStepPath(Penalised):
    def branches(self, tuner: Tuner) -> Iterator[Branch]:
        sample = tuner.sample
        if self.lambdas is None:  # from twice the largest gain that any one column offers
            grid = (2 * sample.n * np.max(sample.xty**2) or 1.0) * 0.6 ** np.arange(32)
        else:
            grid = np.array(self.lambdas, float)
        yield Branch(partial(self._walk, grid), "lambda", grid)

    def _walk(self, grid: Floats, sample: Sample) -> Iterator[Models]:
        tol = self.tolerance(sample) * (sample.y_scale or 1.0)
        # A training fold keeps the price per row, as it does for the other penalties.
        prices = grid / (sample.whole or sample).n
        for block in np.split(prices, range(BLOCK, len(grid), BLOCK)):
            updater, b, notes = updaters(sample, tol), np.empty((len(block), len(sample.mean))), {}
            for i, price in enumerate(block):
                gammas = np.sqrt(price) * SCHEDULE
                b[i], converged = anneal(updater(), sample, price, gammas.tolist(), tol)
                b[i, (np.abs(b[i]) < max(gammas[-1], 10 * tol)) & ~sample.forced] = 0.0
                notes |= {} if converged else {i: NOTES[UNCONVERGED]}
            if sample.binary or not sample.has_gram:
                yield Models.stack([refit(sample, np.flatnonzero(row)) for row in b])
            else:
                yield Models.standardised(sample, b, sample.y_mean, notes)


def anneal(
    update: Updater, sample: Sample, price: float, gammas: Sequence[float | Floats], tol: float
) -> tuple[Floats, bool]:
    """Update once at each γ, then at the last until it settles. `price` is λ / n."""
    b, prices = np.zeros(len(sample.forced)), price * ~sample.forced
    for step in range(MAX_UPDATES):
        gamma, previous = gammas[min(step, len(gammas) - 1)], b
        b = update(prices * (gamma / (b * b + gamma * gamma)) ** 2)
        if step >= len(gammas) - 1 and np.abs(b - previous).max() <= tol:
            return b, True
    return b, False


def updaters(sample: Sample, tol: float) -> Callable[[], Updater]:
    """A maker of ridge solvers that start afresh; what they share is computed once."""
    if sample.has_gram:
        return partial(_by_columns, sample, tol)
    rows, outcome = sample.weighted_rows(), sample.weighted_outcome()
    return lambda update=partial(_by_rows, rows, rows @ rows.T, outcome): update  # type: ignore


def _by_columns(sample: Sample, tol: float) -> Updater:
    table = np.zeros((6, len(sample.xty)))
    table[G] = sample.xty

    def update(ridge: Floats) -> Floats:
        table[L2] = ridge
        minimise(sample.gram, len(ridge), table, tol)
        return table[B].copy()

    return update


def _by_rows(rows: Floats, products: Floats, outcome: Floats, ridge: Floats) -> Floats:
    """The same fit in the row space. Columns within 0.1% of the top penalty are given that one."""
    top = ridge.max() or 1.0
    freedom = 1 / np.maximum(ridge, 1e-7)
    apart = ridge < 0.999 * top
    freedom[~apart] = 1 / top
    extra = rows[:, apart] * np.sqrt(np.maximum(freedom[apart] - 1 / top, 0.0))
    matrix = products / top + extra @ extra.T
    matrix.flat[:: len(matrix) + 1] += 1.0
    return freedom * (lapack.dposv(matrix, outcome)[1] @ rows)
