"""The test of Sahak, Zhu and Rudzicz."""

from collections.abc import Sequence

import numpy as np

from statevec.analysis.contrasts import Contrast
from statevec.analysis.estimates import Estimates, standard_error
from statevec.analysis.panels import Layout
from statevec.metrics import Floats


def paper_test(layout: Layout, contrasts: Sequence[Contrast], scores: Floats) -> Estimates:
    """Least squares with one mean for each corner, every run taken as independent.

    For two corners that is the pooled t-test, and for four the ANOVA of b3. An average stacks the runs of
    all its references, and a state measured once counts once for each seed.
    """
    # Importing statsmodels takes longer than a whole analysis by the default method.
    from statsmodels.regression.linear_model import OLS

    repeats = max(len(runs) for runs in layout.runs.values())
    estimate, variance, df = np.full((3, len(contrasts), scores.shape[1]), np.nan)
    seeds = np.zeros(len(contrasts), dtype=np.int64)
    for row, contrast in enumerate(contrasts):
        signs = np.array([sign for _, sign in contrast.terms[0].corners])
        corners = [(i, state) for term in contrast.terms for i, (state, _) in enumerate(term.corners)]
        stacked = np.array(
            [
                (corner, run)
                for corner, state in corners
                for run in list(layout.runs[state].values()) * (1 if layout.seeds(state) else repeats)
            ]
        )
        fit = OLS(scores[stacked[:, 1]], np.eye(len(signs))[stacked[:, 0]], hasconst=True).fit()
        estimate[row] = signs @ fit.params
        seeds[row] = min(filter(None, (len(layout.seeds(state)) for _, state in corners)), default=0)
        if fit.df_resid:
            residual_variance = (fit.resid**2).sum(axis=0) / fit.df_resid
            variance[row] = residual_variance * (signs @ fit.normalized_cov_params @ signs)
            df[row] = fit.df_resid
    se = standard_error(variance, scores)
    se[seeds == 1] = np.nan
    df[np.isnan(se)] = np.nan
    return Estimates(estimate, se, df, seeds, np.zeros(scores.shape[1], dtype=np.int64))
