"""Repair a monotone XGBoost credit model for three attributes at once, at a fixed approval rate.

The applicants are simulated. It needs the [xgboost] extra, and writes policy-front/ and policy-model.json.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

import fairfront as ff


def applicants(rows, seed):
    random = np.random.default_rng(seed)
    people = pd.DataFrame(
        {
            "sex": random.choice(["F", "M"], rows),
            "race": random.choice(["White", "Black", "Hispanic"], rows, p=[0.6, 0.2, 0.2]),
            "age": random.integers(21, 80, rows),
        }
    )
    minority, older = people.race != "White", people.age >= 62
    table = pd.DataFrame(
        {
            "income": random.lognormal(10.7 - 0.3 * minority - 0.15 * (people.sex == "F") - 0.2 * older, 0.5),
            "debt_ratio": random.beta(2, 5, rows),
            "late_payments": random.poisson(0.6 + 0.2 * minority),
            "years_of_credit": random.gamma(4 - 1.5 * minority + 3 * older, 3),
            "owns_home": random.random(rows) < 0.6 - 0.3 * minority + 0.2 * older,
        }
    )
    risk = -1.6 * (np.log(table.income) - 10.5) + 3 * table.debt_ratio + 0.6 * table.late_payments - 2.4
    return table, (random.logistic(risk) > 0).astype(int), people


X, defaulted, people = applicants(20_000, seed=0)
monotone = {"income": -1, "debt_ratio": 1, "late_payments": 1}
model = xgboost.XGBClassifier(n_estimators=60, max_depth=3, monotone_constraints=monotone).fit(X, defaulted)

references = {"sex": "M", "race": "White", "age": "under 62"}
policy = [ff.Constraint("demographic_parity", on=name, reference=to, min_ratio=0.85) for name, to in references.items()]
asked = {"constraints": policy, "bins": {"age": [62]}, "favorable": 0}  # 0 is no default, and so an approval

validation = applicants(30_000, seed=1)
front = ff.repair(model, X, defaulted, sensitive_features=people, validation=validation, favorable_rate=0.7, **asked)
point = front.select()
print(front.finding())
ratios = {"before": point.change.before.impact_ratios, "after": point.audit.impact_ratios}
print(pd.concat({name: table[["rate", "ratio"]] for name, table in ratios.items()}, axis=1).round(3))

front.save("policy-front", force=True, report=True)
point.export("policy-model.json")

# From here on, XGBoost alone gives the decisions. The same policy then checks them.
deployed = xgboost.Booster(model_file="policy-model.json")
rule = json.loads(Path("policy-model.json.decision.json").read_text())
new, _, applied = applicants(50_000, seed=2)
declined = deployed.inplace_predict(new) > rule["cut"]
check = ff.audit(y_pred=declined, sensitive_features=applied, **asked)
print(f"New applicants: {1 - declined.mean():.1%} are approved, and the least ratio is {check.ratio()}.")

richer = deployed.inplace_predict(new.assign(income=1.1 * new.income))
print("More income never raises the risk:", bool((richer <= deployed.inplace_predict(new)).all()))
