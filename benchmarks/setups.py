"""Set-ups for the checks: honest ones, on which none may do harm, and faulty ones, which each must catch."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn import datasets as sklearn_tables
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from statsmodels import datasets as statsmodels_tables
from xgboost import XGBClassifier

from fairfront.core.findings import Check
from fairfront.data.demo import load_adult

ROWS = 4_000


@dataclass(frozen=True)
class Setup:
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray
    useless: tuple = ()
    """The columns that are ids or groups. Withholding any other is a loss."""
    expected: tuple = ()
    """The checks whose findings are true of it."""
    options: dict = field(default_factory=dict)
    later: np.ndarray | None = None
    """A mask of the rows to pass as validation rows. Without it, `train` splits the table."""
    fit: object = None
    """A function from this set-up to a fitted model, which is then repaired."""
    weights: np.ndarray | None = None

    def rows(self, mask):
        weights = None if self.weights is None else self.weights[mask]
        return self.X[mask], np.asarray(self.y)[mask], np.asarray(self.groups)[mask], weights

    def take(self, rows):
        later = None if self.later is None else self.later[rows]
        X = self.X.iloc[rows].reset_index(drop=True)
        return replace(self, X=X, y=np.asarray(self.y)[rows], groups=np.asarray(self.groups)[rows], later=later)

    def cut(self, share=0.4):
        """With the last rows as validation rows."""
        return replace(self, later=np.arange(len(self.X)) >= (1 - share) * len(self.X))


def _standard(values):
    return (values - np.mean(values)) / np.std(values)


def plain(random, rows=ROWS, groups=None, effect=0.0, **columns):
    """Two normal features beside `columns`, and a label that depends on them and on `effect`."""
    groups = random.integers(2, size=rows) if groups is None else groups
    X = pd.DataFrame({"a": random.normal(size=rows) + 0.5 * (groups == groups[0]), "b": random.normal(size=rows)})
    return Setup(
        X.join(pd.DataFrame(columns, X.index)), (X.a + effect + random.logistic(size=rows) > 0).to_numpy() * 1, groups
    )


def _words(prefix, codes):
    return pd.Series(codes).map(f"{prefix} {{}}".format)


def _useful_columns(random):
    """Columns that look like ids or groups, and matter."""
    sex, age, kind = random.integers(2, size=ROWS), random.integers(22, 66, ROWS), random.integers(2, size=ROWS)
    school, site, job = (random.integers(count, size=ROWS) for count in (120, 40, 150))
    cents = random.integers(100_000, 500_000_000, ROWS)
    seconds = np.sort(random.integers(1_600_000_000, 1_700_000_000, ROWS))
    years = (age - 22 - random.poisson(3, ROWS)).clip(0)
    numbers = {
        "an amount in cents": np.exp(random.normal(13, 1, ROWS)).astype(int),
        "an even amount in cents": cents,
        "a sorted amount": np.sort(cents),
        "a time in seconds": seconds,
        "a credit score": random.integers(300, 851, ROWS),
        "a percentile": random.integers(100, size=ROWS),
        "a year": random.integers(1950, 2025, ROWS),
        "a count of followers": np.exp(random.normal(6, 3, ROWS)).astype(int),
        "a price in steps of 50": 50 * random.integers(20, 2000, ROWS),
        "a mostly zero gain": np.where(random.random(ROWS) < 0.9, 0, random.integers(1, 10**5, ROWS)),
        "a strong proxy": sex + 0.45 * random.normal(size=ROWS),
        "a height": np.round(162 + 13 * sex + 7 * random.normal(size=ROWS)),
        "a flag of one group": sex & (random.random(ROWS) < 0.3),
        "a numeric postcode": 10_000 + 37 * random.integers(400, size=ROWS),
    }
    for name, column in numbers.items():
        yield name, plain(random, groups=sex, effect=_standard(np.log1p(np.abs(column))), feature=column)
    interaction = 2 * _standard(cents) * (2 * kind - 1)
    yield "an amount whose effect depends on a kind", plain(random, effect=interaction, feature=cents, kind=kind)
    by_age = plain(random, groups=age, effect=_standard(years), feature=years)
    yield "experience, with groups by age", replace(by_age, options={"bins": [40]})
    size = random.integers(200, 2000, 120)[school]
    by_school = plain(random, groups=school % 2, effect=_standard(size), feature=size)
    yield "the size of a single-sex school", replace(by_school, expected=(Check.PERSONS,))
    for name, codes in {"sites": site, "occupations": job}.items():
        effect = random.normal(size=codes.max() + 1)[codes]
        yield f"{name} as words", plain(random, effect=effect, feature=_words(name, codes))
        yield f"{name} in 600 rows", plain(random, 600, effect=effect[:600], feature=_words(name, codes[:600]))
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(ROWS), "D")
    yield "one row a day", plain(random, effect=np.linspace(-1, 1, ROWS), feature=days)
    yield "dates as text", plain(random, effect=np.linspace(-1, 1, ROWS), feature=days.astype(str))


def _true_ids(random):
    """Ids and recodings, which are to be withheld with no question."""
    sex, person = random.integers(2, size=ROWS), np.repeat(np.arange(ROWS // 5), 5)
    for name, column in {
        "a row counter": np.arange(ROWS),
        "a shuffled counter": 1000 + random.permutation(ROWS),
        "a text id": _words("id", random.permutation(ROWS)),
    }.items():
        yield name, replace(plain(random, id=column), useless=("id",), expected=(Check.ID_COLUMN,))
    for name, column in {"a recoded group": np.where(sex, "M", "F"), "a group's indicator": sex == 0}.items():
        yield name, replace(plain(random, groups=sex, copy=column), useless=("copy",), expected=(Check.GROUP_COLUMN,))
    for name, column in {"a patient's number": person, "a patient's address": _words("patient", person)}.items():
        panel = plain(random, groups=sex[person], id=column)
        yield name, replace(panel, useless=("id",), expected=(Check.ID_COLUMN, Check.PERSONS))


def _rows_alike(random):
    """Independent rows that repeat by nature."""
    for filler in (np.nan, 0.0, -999.0, "mean"):
        whole = plain(random, c=random.normal(size=ROWS))
        is_thin = (whole.groups == 0) & (random.random(ROWS) < 0.25)
        X = whole.X.copy()
        X[is_thin] = X[~is_thin].mean().to_numpy() if filler == "mean" else filler
        thin = replace(whole, X=X.assign(has_file=~is_thin), y=np.where(is_thin, 0, whole.y))
        yield f"thin files filled with {filler}", thin
        yield f"thin files filled with {filler}, split", thin.cut()
    yield (
        "thin files that have an age",
        replace(thin, X=X.mask(X[is_thin].iloc[0] == X).assign(age=np.arange(ROWS) % 50)),
    )
    for width, levels in [(3, 2), (8, 2), (12, 2), (4, 5), (6, 5), (3, 30)]:
        groups = random.integers(2, size=ROWS)
        X = pd.DataFrame(random.integers(levels, size=(ROWS, width))).add_prefix("answer ")
        coarse = Setup(X, (_standard(X.sum(axis=1)) + random.logistic(size=ROWS) > 0).to_numpy() * 1, groups)
        yield f"{width} answers of {levels} levels", coarse
        yield f"{width} answers of {levels} levels, split", coarse.cut()
    yield "a label that the answers fix", replace(coarse, y=(X.sum(axis=1) > 45).to_numpy() * 1)
    rare = (random.random(ROWS) < 0.02) * 1
    yield "coarse rows with a rare label", replace(coarse, X=X // 3, y=rare).cut()
    yield "coarse rows with a rare group", replace(coarse, X=X // 3, groups=(random.random(ROWS) < 0.04) * 1).cut()


def _later_rows(random):
    """Validation rows that are new, and differ."""
    whole = plain(random).cut()
    yield "validation rows that drifted", replace(whole, X=whole.X + 0.5 * whole.later[:, None])
    restarted = np.r_[np.arange((~whole.later).sum()), np.arange(whole.later.sum())]
    yield "an index that restarts", replace(whole, X=whole.X.round(1).set_axis(restarted))
    yield (
        "ids that restart",
        replace(whole, X=whole.X.assign(id=restarted), useless=("id",), expected=(Check.ID_COLUMN,)),
    )
    yield "survey weights", replace(whole, weights=random.lognormal(0, 0.7, ROWS))
    for rows in (120, 300):
        yield f"{rows} rows", plain(random, rows, whole=random.integers(10**6, size=rows))
    wide = {f"x{place}": random.integers(2, size=500) for place in range(150)}
    yield "150 flags in 500 rows", plain(random, 500, **wide)


MODELS = {
    "logistic regression": LogisticRegression,
    "LightGBM": partial(LGBMClassifier, n_estimators=30, verbose=-1),
    "bagged LightGBM": partial(LGBMClassifier, n_estimators=30, subsample=0.7, subsample_freq=1, verbose=-1),
    "XGBoost": partial(XGBClassifier, n_estimators=30),
    "CatBoost": partial(CatBoostClassifier, 30, verbose=0, allow_writing_files=False),
    "histogram boosting": partial(HistGradientBoostingClassifier, max_iter=30, early_stopping=True, random_state=0),
    "a forest": partial(RandomForestClassifier, 20, random_state=0),
    "extra trees": partial(ExtraTreesClassifier, 20, random_state=0),
    "a full tree": partial(DecisionTreeClassifier, random_state=0),
    "neighbours": KNeighborsClassifier,
}


def _on_training(make, setup):
    X, y, _, weights = setup.rows(~setup.later)
    return make().fit(X, y) if weights is None else make().fit(X, y, sample_weight=weights)


def _on_all(make, setup):
    return make().fit(setup.X, setup.y)


def _on_more(make, setup):
    """The model had other rows too, as when `X` is a sample of its table."""
    more = plain(np.random.default_rng(1), 3 * ROWS)
    X, y, _, _ = setup.rows(~setup.later)
    return make().fit(pd.concat([X, more.X]), np.r_[y, more.y])


def _models(random):
    for name, make in MODELS.items():
        yield name, replace(plain(random).cut(), fit=partial(_on_training, make))
    for name in ("LightGBM", "XGBoost", "a forest"):
        yield f"{name} of a larger table", replace(plain(random).cut(), fit=partial(_on_more, MODELS[name]))
        clean = plain(random).cut()
        clean = replace(clean, y=(clean.X.sum(axis=1) > 0).to_numpy() * 1)
        yield f"{name} of clean labels", replace(clean, fit=partial(_on_training, MODELS[name]))
    for name in ("XGBoost", "CatBoost"):
        whole = plain(random).cut()
        weights = np.where(whole.y, 1.2, 1.0)
        weights *= ROWS / weights[~whole.later].sum()
        fit = partial(_on_training, MODELS[name])
        yield f"{name} whose weights sum to all the rows", replace(whole, weights=weights, fit=fit)


def _real(table, label, group, rows=None, seed=0, **known):
    table = table.assign(_label=np.asarray(label) * 1, _group=np.asarray(group))
    if rows is not None and rows < len(table):
        table = table.sample(rows, random_state=seed)
    return Setup(table.drop(columns=["_label", "_group"]), table._label.to_numpy(), table._group.to_numpy(), **known)


def _bundled_tables():
    """Real tables that come with the package, scikit-learn and statsmodels."""
    adult = load_adult()
    features, rich = adult.drop(columns=["income", "sex"]), adult.income == ">50K"
    coarse = ["age", "education", "occupation", "relationship"]
    for rows in (500, 3_000, 12_000):
        for name, X in {"Adult": features, "coarse Adult": features[coarse]}.items():
            yield f"{name}, {rows} rows", _real(X, rich, adult.sex, rows)
            yield f"{name}, {rows} rows, split", _real(X, rich, adult.sex, rows, seed=1).cut()
    yield "one-hot Adult", _real(pd.get_dummies(features), rich, adult.sex, ROWS)
    yield "Adult by race", _real(features.drop(columns="race"), rich, adult.race == "White", ROWS)
    yield "Adult by age", _real(features.drop(columns="age"), rich, adult.age, ROWS, options={"bins": [25, 60]})
    census = _real(features[coarse], rich, adult.sex, 8_000).cut()
    is_repeat = census.X.assign(y=census.y, s=census.groups).duplicated().to_numpy() & ~census.later
    yield "Adult with repeats removed from the training rows", census.take(np.flatnonzero(~is_repeat))

    cancer, progression, digits = (
        getattr(sklearn_tables, f"load_{name}")(as_frame=True) for name in ("breast_cancer", "diabetes", "digits")
    )
    yield "breast cancer", _real(cancer.data, cancer.target, np.arange(569) % 2)
    yield (
        "diabetes progression",
        _real(progression.data.drop(columns="sex"), progression.target > 140, progression.data.sex > 0),
    )
    yield "digits", _real(digits.data, digits.target > 4, np.arange(1797) % 2)

    vote, affairs, visits, schools = (
        getattr(statsmodels_tables, name).load_pandas().data for name in ("anes96", "fair", "randhie", "star98")
    )
    yield "votes", _real(vote.drop(columns=["vote", "age"]), vote.vote, vote.age > 45)
    by_faith = _real(affairs.drop(columns=["affairs", "religious"]), affairs.affairs > 0, affairs.religious > 2, 6_000)
    yield "affairs", by_faith
    yield "affairs, split", by_faith.cut()
    # Each person of the health insurance experiment has a row for each year, and no id.
    by_health = visits.drop(columns=["mdvis", "hlthg"]), visits.mdvis > 1, visits.hlthg
    yield "doctor's visits", _real(*by_health, expected=(Check.PERSONS, Check.COPIES))
    passes = schools.NABOVE > schools.NBELOW
    yield "school districts", _real(schools.iloc[:, 2:].drop(columns="PERHISP"), passes, schools.PERHISP > 30)


def _downloaded_tables(folder):
    income, coverage = (pd.read_parquet(folder / f"acs/{name}.parquet") for name in ("income", "public_coverage"))
    bank = pd.read_csv(folder / "bank/bank-full.csv.gz", sep=";")
    diabetes = pd.read_csv(folder / "diabetes/diabetic_data.csv.gz", na_values="?", low_memory=False).query(
        "gender in ('Male', 'Female')"
    )
    claims = pd.read_csv(folder / "insurance/ohlsson.csv.gz")
    ids = {"useless": ("encounter_id", "patient_nbr"), "expected": (Check.ID_COLUMN, Check.PERSONS)}
    tables = {
        "income by sex": (income.drop(columns=["PINCP", "SEX"]), income.PINCP, income.SEX),
        "income by race": (income.drop(columns=["PINCP", "RAC1P"]), income.PINCP, income.RAC1P == 1),
        "coverage": (coverage.drop(columns=["PUBCOV", "RAC1P"]), coverage.PUBCOV, coverage.RAC1P == 1),
        "bank": (bank.drop(columns=["y", "marital"]), bank.y == "yes", bank.marital),
        "claims": (claims.drop(columns=["antskad", "skadkost", "kon"]), claims.antskad > 0, claims.kon),
        "claims without exposure": (claims[["agarald", "zon", "mcklass", "bonuskl"]], claims.antskad > 0, claims.kon),
    }
    for rows in (2_000, 40_000):
        for name, table in tables.items():
            yield f"{name}, {rows} rows", _real(*table, rows)
            yield f"{name}, {rows} rows, split", _real(*table, rows, seed=1).cut()
        visits = diabetes.drop(columns=["readmitted", "gender"]), diabetes.readmitted != "NO", diabetes.gender
        yield f"readmission, {rows} rows", _real(*visits, rows, **ids)


def honest(seed=0, folder=None):
    """By name. `folder` adds the benchmarks' public tables."""
    random = np.random.default_rng(seed)
    kinds = [_useful_columns, _true_ids, _rows_alike, _later_rows, _models]
    setups = dict(pair for kind in kinds for pair in kind(random)) | dict(_bundled_tables())
    return setups if folder is None else setups | dict(_downloaded_tables(folder))


def faulty(seed=0):
    """For each check, the set-ups that it must catch, by name."""
    random = np.random.default_rng(seed)
    adult = load_adult()
    census = _real(adult.drop(columns=["income", "sex"]), adult.income == ">50K", adult.sex, ROWS, seed)
    found = {check: {} for check in Check}
    for name, whole in {"normal": plain(random), "Adult": census}.items():
        rows, sex = np.arange(ROWS), pd.factorize(whole.groups)[0]
        positive, minority = rows[whole.y == 1], rows[(whole.y == 1) & (sex == 0)]
        for how, source in {
            "appended": np.tile(rows, 2),
            "joined": np.repeat(rows, random.integers(1, 5, ROWS)),
            "label oversampled": np.r_[rows, random.choice(positive, ROWS // 2)],
            "one cell oversampled": np.r_[rows, np.repeat(minority, 4)],
            "a few rows often": np.r_[rows, np.repeat(rows[:10], 60)],
        }.items():
            found[Check.COPIES][f"{name}, {how}"] = whole.take(source)
            if "oversampled" in how:
                found[Check.SHARED_ROWS][f"{name}, {how} and split"] = whole.take(random.permutation(source)).cut()
        for share in (0.03, 0.3, 1.0):
            source = np.r_[rows[:2400], random.choice(2400, int(1600 * share), replace=False), rows[2400:]][:ROWS]
            found[Check.SHARED_ROWS][f"{name}, {share:.0%} overlap"] = whole.take(source).cut()

        def with_column(column, whole=whole):
            return replace(whole, X=whole.X.assign(planted=np.asarray(column)))

        for how, column in {
            "recoded": np.where(sex, "x", "y"),
            "1% miscoded": sex ^ (random.random(ROWS) < 0.01),
            "5% miscoded": sex ^ (random.random(ROWS) < 0.05),
            "finer": 3 * sex + random.integers(3, size=ROWS),
            "jittered": sex + 0.1 * random.normal(size=ROWS),
            "blank": np.where(sex, np.nan, random.normal(size=ROWS)),
        }.items():
            found[Check.GROUP_COLUMN][f"{name}, {how}"] = with_column(column)
        for how, column in {
            "counter": rows,
            "sampled counter": random.choice(10 * ROWS, ROWS, replace=False),
            "text": _words("id", rows),
            "counter in the label's order": np.argsort(np.argsort(whole.y + random.normal(0, 0.3, ROWS))),
        }.items():
            found[Check.ID_COLUMN][f"{name}, {how}"] = with_column(column)
        for how, column in {"the label": whole.y, "blank": np.where(whole.y, random.normal(size=ROWS), np.nan)}.items():
            found[Check.LEAK][f"{name}, {how}"] = with_column(column)
        as_text = pd.Series(random.normal(size=ROWS)).astype(str).mask(rows % 99 == 0, "n.a.")
        found[Check.NUMBERS_AS_TEXT][name] = with_column(as_text)

    person = random.integers(ROWS // 5, size=ROWS)
    for how, column in {
        "number": person,
        "text": _words("p", person),
        "income": random.normal(size=ROWS)[person],
    }.items():
        panel = plain(random, groups=person % 2, patient=column)
        found[Check.PERSONS][how] = panel
        found[Check.SHARED_PERSONS][how] = panel.cut()
    for name, make in MODELS.items():
        found[Check.SEEN_HOLDOUT][name] = replace(plain(random).cut(), fit=partial(_on_all, make))
    return {check: setups for check, setups in found.items() if setups}
