"""Regional measures as percentiles of a run's controls. Only regression coefficients are kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

FEWEST_CONTROLS = 20  # with fewer, nobody need lie under the 5th percentile
FEWEST_OF_A_SEX = 3
FLOOR = 0.01  # ml or SUVR, added so that an empty region has a logarithm
HEAD_SIZE = "icv_ml"


@dataclass(frozen=True)
class Standing:
    """Where a value lies among controls of the same head size, age and sex."""

    value: float
    percentile: float
    low: float  # the 5th percentile
    median: float
    high: float  # the 95th


@dataclass(frozen=True)
class Regression:
    """Of each measure's logarithm on the covariates, by least squares."""

    covariates: list[str]
    people: int
    centre: list[float]
    covariance: list[list[float]]  # of the covariates
    coefficients: dict[str, list[float]]  # for each measure: its mean, its slopes, and its residual SD

    @classmethod
    def fit(cls, measures: pd.DataFrame, covariates: pd.DataFrame) -> "Regression":
        centred, logs = (covariates - covariates.mean()).to_numpy(), np.log(measures.to_numpy() + FLOOR)
        design = np.column_stack([np.ones(len(logs)), centred])
        found = np.linalg.lstsq(design, logs)[0]
        spread = np.sqrt(((logs - design @ found) ** 2).sum(axis=0) / (len(logs) - design.shape[1]))
        rows = zip(measures.columns, np.vstack([found, spread]).T.tolist(), strict=True)
        return cls(
            list(covariates.columns),
            len(logs),
            covariates.mean().tolist(),
            (centred.T @ centred / len(logs)).tolist(),
            {name: row for name, row in rows if row[-1] > 1e-6},
        )

    def standing(self, name: str, value: float, person: Mapping[str, float]) -> Standing:
        """By Student's prediction interval, which allows for the fit's own error: exact for a new control."""
        mean, *slopes, spread = self.coefficients[name]
        offset = np.array([person[covariate] for covariate in self.covariates]) - self.centre
        remoteness = offset @ self._precision @ offset
        expected, freedom = mean + offset @ slopes, self.people - len(slopes) - 1
        spread *= np.sqrt(1 + (1 + remoteness) / self.people)
        share = stdtr(freedom, (np.log(max(value, 0) + FLOOR) - expected) / spread)
        band = np.exp(expected + spread * stdtrit(freedom, [0.05, 0.5, 0.95])) - FLOOR
        return Standing(value, float(100 * share), *band.clip(0).tolist())

    @cached_property
    def _precision(self) -> np.ndarray:
        return np.linalg.pinv(np.reshape(self.covariance, (len(self.covariates),) * 2))

    @property
    def ages(self) -> tuple[float, float] | None:
        """Two standard deviations either side of the controls' mean age, if age is adjusted for."""
        if "age" not in self.covariates:
            return None
        at = self.covariates.index("age")
        reach = 2 * self.covariance[at][at] ** 0.5
        return self.centre[at] - reach, self.centre[at] + reach


@dataclass(frozen=True)
class Norms:
    controls: int
    regressions: list[Regression]  # those that adjust for most come first

    def regression(self, name: str, person: Mapping[str, float]) -> Regression | None:
        """The one that adjusts this measure for all that is known of the person."""
        for each in self.regressions:
            if name in each.coefficients and all(np.isfinite(person[known]) for known in each.covariates):
                return each
        return None

    def standings(self, measures: Mapping[str, float], age: float, sex: str) -> dict[str, Standing]:
        person = covariates_of(measures, age, sex)
        return {
            name: found.standing(name, value, person)
            for name, value in measures.items()
            if np.isfinite(value) and (found := self.regression(name, person))
        }


def fit_norms(measures: pd.DataFrame, ages: pd.Series, sexes: pd.Series) -> Norms:
    """From one row for each control. Volumes are adjusted for head size, and everything for age and sex."""
    people = zip(measures.to_dict("records"), ages, sexes, strict=True)
    known = pd.DataFrame([covariates_of(*person) for person in people], measures.index)
    measures = measures.loc[:, (measures >= 0).all()]
    volumes = [name for name in measures if name.endswith("_ml") and name != HEAD_SIZE]
    groups = [(volumes, ["head size"]), (list(measures), [])]
    if known["head size"].std() > 0:
        groups[1] = ([name for name in measures if name not in volumes], [])
    regressions = []
    for names, always in groups:
        for given in (["age", "sex"], ["age"], ["sex"], []):
            covariates = known[always + given].dropna()
            if names and _suffice(covariates):
                regressions.append(Regression.fit(measures.loc[covariates.index, names], covariates))
    return Norms(len(measures), regressions)


def covariates_of(measures: Mapping[str, float], age: float, sex: str) -> dict[str, float]:
    """NaN where unknown."""
    head = np.log(measures.get(HEAD_SIZE, np.nan))
    return {"head size": float(head), "age": age, "sex": {"F": 0.0, "M": 1.0}.get(sex, np.nan)}


def _suffice(covariates: pd.DataFrame) -> bool:
    men = covariates["sex"].sum() if "sex" in covariates else FEWEST_OF_A_SEX
    varied = all(values.nunique() > 1 for _, values in covariates.items())
    return (
        len(covariates) >= FEWEST_CONTROLS and varied and min(men, len(covariates) - men) >= FEWEST_OF_A_SEX
    )
