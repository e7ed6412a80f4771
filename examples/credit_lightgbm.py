"""Repair a LightGBM credit model to the four-fifths rule, and hand over the model and the evidence.

The applicants are simulated. Run it in an empty folder: it writes credit-front/ and credit-model.txt.
"""

import lightgbm
import numpy as np
import pandas as pd

import fairfront as ff


def applicants(rows, seed):
    random = np.random.default_rng(seed)
    minority = random.random(rows) < 0.3
    table = pd.DataFrame(
        {
            "income": random.lognormal(10.6 - 0.35 * minority, 0.5),
            "debt_ratio": random.beta(2, 5, rows),
            "late_payments": random.poisson(0.6 + 0.3 * minority),
            "years_of_credit": random.gamma(4 - 1.5 * minority, 3),
            "housing": pd.Categorical(np.where(random.random(rows) < 0.6 - 0.3 * minority, "owns", "rents")),
        }
    )
    risk = -1.6 * (np.log(table.income) - 10.5) + 3 * table.debt_ratio + 0.6 * table.late_payments - 2.4
    return table, (random.logistic(risk) > 0).astype(int), np.where(minority, "minority", "majority")


X, defaulted, group = applicants(40_000, seed=0)
model = lightgbm.LGBMClassifier(monotone_constraints=[0, 1, 1, 0, 0], verbose=-1).fit(X, defaulted)

# The lender declines above a 30% chance of default, so the favourable outcome is 0.
front = ff.repair(
    model,
    X,
    defaulted,
    sensitive_features=group,
    validation=applicants(30_000, seed=1),
    constraints="demographic_parity",
    threshold=0.3,
    favorable=0,
)
point = front.select(min_ratio=0.8)
print("Ratio of approval rates before:", point.change.before.ratio(), "and after:", point.audit.ratio())
print("The correction leans on:", list(point.change.reliance)[:3])

front.save("credit-front", force=True, report=True)
point.export("credit-model.txt")

# From here on, LightGBM alone gives the decisions and their reasons.
deployed, (new, _, _) = lightgbm.Booster(model_file="credit-model.txt"), applicants(5, seed=2)
reasons = deployed.predict(new, pred_contrib=True)[:, :-1]
decisions = new.assign(declined=deployed.predict(new) > 0.3, main_reason=new.columns[reasons.argmax(axis=1)])
print(decisions.round(2).to_string())
