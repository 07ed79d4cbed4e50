"""Tables on which no default was chosen, as scikit-learn and statsmodels ship them, beside LightGBM on the same cells."""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from statsmodels.datasets import anes96, fair

import ttita_sql

from .tasks import show, timed

HIDDEN_SHARE = 0.2
TABLES = {
    "wine": lambda: load_wine(as_frame=True).data,
    "diabetes": lambda: load_diabetes(as_frame=True, scaled=False).frame,
    "breast_cancer": lambda: load_breast_cancer(as_frame=True).data,
    "anes96": lambda: anes96.load_pandas().data,
    "fair": lambda: fair.load_pandas().data,
}


def boosted(gappy: pd.DataFrame) -> pd.DataFrame:
    filled = gappy.copy()
    for name in gappy:
        known, inputs = gappy[name].notna(), gappy.drop(columns=name)
        model = lightgbm.LGBMRegressor(verbose=-1, random_state=0).fit(inputs[known], gappy[name][known])
        filled.loc[~known, name] = model.predict(inputs[~known])
    return filled


def run(name: str) -> None:
    truth = TABLES[name]().astype(float)
    hidden = np.random.default_rng(0).random(truth.shape) < HIDDEN_SHARE
    gappy, kinds = truth.mask(hidden), dict.fromkeys(truth, "number")
    ours, seconds = timed(lambda: ttita_sql.impute(gappy, list(truth), kinds=kinds, details=True, rounded=False))

    def nrmse(filled: pd.DataFrame) -> float:
        return float((((filled[truth.columns] - truth).where(hidden) ** 2).mean() ** 0.5 / truth.std()).mean())

    covered = [truth[c].between(ours[f"{c}_low"], ours[f"{c}_high"])[gappy[c].isna()].mean() for c in truth]
    figures = {"nrmse": nrmse(ours), "lightgbm": nrmse(boosted(gappy)), "coverage": float(np.mean(covered))}
    show(name, rows=len(truth), **figures, seconds=seconds)


if __name__ == "__main__":
    for table in TABLES:
        run(table)
