"""From a regression's outputs to each tag's logit. The map is linear, so it folds into the head."""

import numpy as np

from vx.arrays import Array, Floats, Mask

SLOPE, PULL = 3.0, 0.3  # A likely slope for the sigmoids, and how hard few labels are pulled to it.


def fit_sigmoids(held_out: Floats, truth: Mask) -> tuple[Floats, Floats]:
    """Each tag's slope and offset, by Platt scaling, given held-out outputs [N, tags] that aim at 0 and 1."""
    usual = (truth.sum(0) + 0.5) / (len(truth) + 1)
    spread = np.sqrt(usual * (1 - usual))
    slope, offsets = _platt((held_out - usual) / spread, truth, np.log(usual / (1 - usual)))
    return (slope / spread).astype(np.float32), (offsets - slope * usual / spread).astype(np.float32)


def _platt(inputs: Array, truth: Mask, usual_offsets: Array) -> tuple[float, Array]:
    """The tags share a slope, since a rare one says too little of its own."""
    from scipy.optimize import minimize
    from scipy.special import expit

    start = np.append(usual_offsets, SLOPE)

    def cost(values: Array) -> tuple[float, Array]:
        logits, drift = values[-1] * inputs + values[:-1], values - start
        errors = expit(logits) - truth
        gradient = np.append(errors.sum(0), (errors * inputs).sum()) + PULL * drift
        return (np.logaddexp(0, logits) - truth * logits).sum() + PULL * drift @ drift / 2, gradient

    bounds = [(None, None)] * len(usual_offsets) + [(0.1 * SLOPE, None)]
    found = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(found[-1]), found[:-1]
