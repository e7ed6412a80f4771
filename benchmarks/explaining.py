"""How long drivers take beside shap, how close sampled ones come, and the price of dropping features.

python -m benchmarks.explaining --data FOLDER
"""

import cProfile
import pstats
import time
import warnings

import numpy as np
import pandas as pd
import shap
from lightgbm import LGBMClassifier
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier

import fairfront as ff
from benchmarks import datasets
from benchmarks.measures import SHARES, gap_and_error, price, show

SHAP_ROWS = 20_000
"""shap's time grows with the rows, so past these it is scaled up rather than waited for."""


def timed(call, *arguments, **options):
    start = time.process_time()
    return call(*arguments, **options), time.process_time() - start


def difference(values, s):
    return values[s == 2].mean(axis=0) - values[s == 1].mean(axis=0)


def drivers_of(model, part, **options):
    return ff.drivers(model, part.X, sensitive_features=part.s, reference=1, **options)[2].to_numpy()


def speed(everyone, training):
    booster = LGBMClassifier(n_jobs=1, verbose=-1).fit(training.X, training.y)
    other = HistGradientBoostingClassifier(random_state=0).fit(training.X, training.y)
    order, rows = np.random.default_rng(0).permutation(len(everyone.y)), {}
    few, many = (datasets.take(everyone, np.resize(order, size)) for size in (1_000, 1_000_000))
    drivers_of(booster, few)  # imports

    def log_odds(X):
        return logit(other.predict_proba(pd.DataFrame(X, columns=few.X.columns))[:, 1])

    sampler = shap.PermutationExplainer(log_odds, few.X.to_numpy(float)[:100], seed=0)
    sampler(few.X.to_numpy(float)[:1], silent=True)  # it compiles on first use
    one_pass = 2 * few.X.shape[1] + 1  # its least: the default is 500
    peers = {
        "LightGBM": (booster, SHAP_ROWS, lambda X: shap.TreeExplainer(booster).shap_values(X)),
        "black box": (other, 1_000, lambda X: sampler(X.to_numpy(float), max_evals=one_pass, silent=True).values),
    }
    for name, (model, most, explain) in peers.items():
        for part in (few, many):
            ours, seconds = timed(drivers_of, model, part)
            if part is few or most > len(few.y):
                values, waited = timed(explain, part.X.iloc[:most])
            spread = np.std([drivers_of(model, part, random_state=1), ours], axis=0, ddof=1).max()
            rows[name, len(part.y)] = {
                "fairfront, CPU s": seconds,
                "shap, CPU s": waited * len(part.y) / len(values),
                "shap's rows": len(values),
                "largest driver": np.abs(ours).max(),
                "most off shap": np.abs(ours - difference(values, part.s)).max() if part is few else np.nan,
                "most between seeds": spread,
            }
    show("Drivers of the gap between the sexes, in log-odds", pd.DataFrame(rows).T, 4)


def cost_of_rules(call):
    """The share of a repair's time that rules and swaps take."""
    with cProfile.Profile(time.process_time) as profile:
        call()
    stats = pstats.Stats(profile).get_stats_profile()
    return sum(stats.func_profiles[name].cumtime for name in ("_rules", "_swaps")) / stats.total_tt


def prices(training, validation, test):
    model, rows = LGBMClassifier(n_jobs=1, verbose=-1).fit(training.X, training.y), {}
    before, constraints = model.predict(test.X), next(iter(SHARES))
    call = {"sensitive_features": training.s, "validation": validation, "constraints": constraints}
    for method in ("path", "drop-features"):
        front, seconds = timed(ff.repair, model, training.X, training.y, method=method, **call)
        decisions = [point.predict(test.X) for point in front]
        rows[method] = {"price, points": price(decisions, before, test, constraints), "CPU s": seconds}
    show("Demographic parity by sex", pd.DataFrame(rows).T, 2)
    share = cost_of_rules(lambda: ff.repair(model, training.X, training.y, **call))
    print(f"Rules and swaps take {share:.1%} of the path's time.")
    refits = {point.name: gap_and_error(decided, test, constraints) for point, decided in zip(front, decisions)}
    show("The refits, on test rows", pd.DataFrame(refits, ["gap", "error"]).T.sort_index())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    census = datasets.load(datasets.parser(__doc__).parse_args().data, "income-sex")
    parts = datasets.split(census, 0)
    prices(*parts)
    speed(census, parts[0])
