"""`ttita_sql.pool`: Rubin's rules for all the coefficients of a regression at once."""

from collections.abc import Iterable
from typing import Any

import duckdb
import numpy as np
import pandas

from .database.registration import register
from .errors import TtitaError


def pool(fits: Iterable[Any]) -> pandas.DataFrame:
    """Combines statsmodels results, one for each draw, into a row for each coefficient with the fields of `ttita_pool`."""
    estimates = [_estimates(fit) for fit in fits]
    if len(estimates) < 2:
        raise TtitaError(f"Pooling needs the fits of two or more draws, not {len(estimates)}. Impute with draws=20.")
    terms = estimates[0].index
    for other in estimates[1:]:
        if len(uneven := terms.symmetric_difference(other.index)):
            raise TtitaError(f"Every fit needs the same coefficients, but some lack {uneven[0]!r}.")
    rows = pandas.concat([each.loc[terms].assign(term=range(len(terms))) for each in estimates], ignore_index=True)
    with duckdb.connect() as connection:
        register(connection)
        connection.register("estimates", rows)
        pooled = "SELECT term, ttita_pool(estimate, variance, df := df) AS pooled FROM estimates GROUP BY term"
        return connection.execute(f"SELECT pooled.* FROM ({pooled}) ORDER BY term").df().set_axis(terms)


def _estimates(fit: Any) -> pandas.DataFrame:
    if not hasattr(fit, "params") or not hasattr(fit, "bse"):
        raise TtitaError(f"Expected fitted statsmodels results, not {type(fit).__name__}. Call .fit() on each model.")
    coefficients, errors = fit.params, fit.bse
    if np.ndim(coefficients) == 2:  # a multinomial model has a column of coefficients for each outcome
        coefficients, errors = pandas.DataFrame(coefficients).stack(), pandas.DataFrame(errors).stack()
    # A fit that tests with the normal distribution assumes a large sample.
    df = float(fit.df_resid) if getattr(fit, "use_t", False) else np.nan
    return pandas.DataFrame({"estimate": coefficients, "variance": np.square(errors), "df": df})
