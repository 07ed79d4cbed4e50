"""`ttita_pool`: Rubin's rules, from the moments that SQL has aggregated over the draws."""

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from ..errors import TtitaError


def pool_udf(*moments: pa.ChunkedArray) -> pa.Array:
    draws, complete, estimate, between, within, least_variance, complete_df = (
        np.array(column.cast(pa.float64()), dtype=np.float64) for column in moments
    )
    if (complete == 1).any() and (draws == 1).any():
        raise TtitaError("ttita_pool needs two or more draws: one row for each, with its estimate and its variance.")
    if (least_variance < 0).any() or (complete_df <= 0).any():
        raise TtitaError("ttita_pool needs variances of at least 0, and a df above 0.")
    with np.errstate(divide="ignore", invalid="ignore"):
        added = (1 + 1 / draws) * between
        total = within + added
        share = np.where(added > 0, added / total, 0)  # of the variance, owed to the missing data
        df = (draws - 1) / share**2
        observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)  # Barnard and Rubin (1999)
        df = np.where(np.isfinite(complete_df), 1 / (1 / df + 1 / observed_df), df)
        margin = stdtrit(df.clip(1e-3, 1e12), 0.975) * np.sqrt(total)
        missing_information = share + (1 - share) * 2 / (df + 3)
    fields = {
        "estimate": estimate,
        "std_error": np.sqrt(total),
        "df": df,
        "low": estimate - margin,
        "high": estimate + margin,
        "missing_information": missing_information,
    }
    # Pooling only the draws that have an estimate would understate the uncertainty.
    undefined = pa.array((complete < draws) | (draws == 0))
    return pa.StructArray.from_arrays([pa.array(values) for values in fields.values()], list(fields), mask=undefined)
