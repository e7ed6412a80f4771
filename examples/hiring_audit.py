"""Audit a screening tool's scores, with no label: impact ratios by sex, by race, and by both.

The candidates are simulated. It writes candidates.csv, hiring-audit.html and hiring-audit.csv. It reports figures,
and says nothing of what a law requires.
"""

import subprocess
import sys

import numpy as np
import pandas as pd

random, rows = np.random.default_rng(0), 8_000
races = {"White": 0.5, "Black": 0.17, "Hispanic": 0.15, "Asian": 0.1, "Pacific Islander": 0.01, "Declined": 0.07}
sex = random.choice(["Female", "Male", "Declined"], rows, p=[0.46, 0.5, 0.04])
race = random.choice(list(races), rows, p=list(races.values()))
score = random.normal(60 - 3 * (race == "Black") - (sex == "Female"), 12).round(1)
pd.DataFrame({"sex": sex, "race": race, "score": score}).to_csv("candidates.csv", index=False)

# A score above the median of all candidates is the outcome 1. Categories under 2% keep their count and rate.
command = """
fairfront audit candidates.csv --score score --threshold median --favorable 1
  --each sex,race --group sex,race --unknown Declined --min-group-size 0.02 --small-groups drop
  --report hiring-audit.html --out hiring-audit.csv
"""
subprocess.run([sys.executable, "-m", *command.split()], check=True)

lowest = pd.read_csv("hiring-audit.csv").sort_values("ratio").groupby("attribute").head(1)
print("The lowest ratio of each table:", lowest.round(3).to_string(index=False), sep="\n")
