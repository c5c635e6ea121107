"""Regression for the upper tail of a score: where it starts and how far it reaches, each linear in given features."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from mien.arrays import Floats
from mien.calibration.strangers import upper_quantile

SMOOTHING = 0.003
TYPICAL_SCALE = 0.03
CURVATURES = 0, 0.01, 0.02, 0.04


def fit_tail(
    features: Floats, scores: np.ndarray, weights: np.ndarray, rate: float, ridge: float, exponential: bool
) -> tuple[Floats, float]:
    """Coefficients (2, F) for the score that `rate` of the weight exceeds and the log scale beyond; the curvature.

    The first feature is the constant 1. The others share one ridge, so they should be of like spread.
    """
    centres = np.append(0, features[:, 1:].mean(0, dtype=float))
    design = features - centres
    location = _fit_quantile(design, scores, weights, rate, ridge)
    excess = scores - design @ location
    above = excess >= min(0, np.sort(excess)[-3])
    # An error in the scale grows with every tenth of the rate, so its coefficients are held back harder.
    log_scale, curvature = _fit_excess(design[above], excess[above].clip(1e-4), weights[above], ridge * 10, exponential)
    coefficients = np.array([location, log_scale], np.float32)
    coefficients[:, 0] -= coefficients @ centres
    return coefficients, curvature


def _fit_quantile(design: np.ndarray, scores: np.ndarray, weights: np.ndarray, rate: float, ridge: float) -> np.ndarray:
    """Linear quantile regression, with the pinball loss's corner rounded."""
    shares = weights / weights.sum() / rate

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        over = (scores - design @ coefficients) / SMOOTHING
        value = SMOOTHING * shares @ (np.logaddexp(0, over) - rate * over)
        return value, (shares * (rate - expit(over))) @ design

    start = np.zeros(design.shape[1])
    start[0] = upper_quantile(scores, weights, rate)
    return _minimise(loss, start, design, ridge / TYPICAL_SCALE)


def _fit_excess(
    design: np.ndarray, excess: np.ndarray, weights: np.ndarray, ridge: float, exponential: bool
) -> tuple[np.ndarray, float]:
    """Maximum likelihood for P(excess > scale * u) = exp(-u - curvature * u^2).

    A small share of the pairs is allowed to be one person shown twice. Their excess is spread evenly over 0..1, so
    they explain the highest scores and do not drag the tail up.
    """
    shares = weights / weights.sum()

    def fit_at(curvature: float, twice: float) -> tuple[float, np.ndarray, float]:
        def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            log_scale = (design @ coefficients).clip(-12, 3)
            u = excess * np.exp(-log_scale)
            hazard = 1 + 2 * curvature * u
            strangers = math.log1p(-twice) + np.log(hazard) - log_scale - u - curvature * u**2
            total = np.logaddexp(strangers, math.log(twice)) if twice else strangers
            return -shares @ total, (shares * np.exp(strangers - total) * (2 - 1 / hazard - u * hazard)) @ design

        start = np.zeros(design.shape[1])
        start[0] = math.log(shares @ excess)
        coefficients = _minimise(loss, start, design, ridge)
        return loss(coefficients)[0], coefficients, curvature

    choices = [(0, 0)] if exponential else [(c, t) for c in CURVATURES for t in (1e-4, 1e-3, 3e-3, 1e-2)]
    return min((fit_at(*choice) for choice in choices), key=lambda outcome: outcome[0])[1:]


def _minimise(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, design: np.ndarray, ridge: float
) -> np.ndarray:
    """L-BFGS with a ridge on all but the constant. The columns are much alike, so it runs on whitened ones."""
    penalties = np.append(0, np.full(len(start) - 1, ridge))
    whiten = np.linalg.inv(np.linalg.cholesky(design.T @ design / len(design) + np.diag(penalties + 1e-6))).T

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = start + whiten @ step
        value, gradient = loss(coefficients)
        return value + penalties @ coefficients**2 / 2, (gradient + penalties * coefficients) @ whiten

    return start + whiten @ minimize(objective, np.zeros_like(start), jac=True, method="L-BFGS-B", tol=1e-7).x
