"""Every command on files of ACS's shape, at one size and at ten times that; and the audit against fairlearn."""

import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference

import fairfront as ff
from benchmarks import datasets
from benchmarks.measures import fairfront_command, show, stopwatch
from fairfront.io.tables.writing import write_table

TASK = "--label PINCP --group SEX --constraints demographic_parity"


def write_rows(source, rows, seed, path, scored=False):
    """Rows drawn from the table, with hours jittered so that they are not copies."""
    random = np.random.default_rng(seed)

    def chunk(size):
        table = source.iloc[random.integers(len(source), size=size)]
        table = table.assign(WKHP=(table.WKHP + random.normal(size=size)).round(2))
        return table.assign(score=(0.5 * random.random(size) + 0.3 * table.PINCP).round(6)) if scored else table

    write_table((chunk(min(rows - start, 1_000_000)) for start in range(0, rows, 1_000_000)), path)


def commands(source, folder, rows):
    write_rows(source, rows, 0, data := folder / "data.csv")
    write_rows(source, rows // 4, 1, validation := folder / "validation.csv")
    write_rows(source, rows * 10, 2, decisions := folder / "decisions.csv", scored=True)
    table = pd.read_csv(data)
    model = lightgbm.LGBMClassifier(verbose=-1).fit(table.drop(columns=["PINCP", "SEX"]), table.PINCP)
    model.booster_.save_model(folder / "model.txt")
    files = f"{data} --validation {validation} --model {folder}/model.txt {TASK}"
    lines = {
        "fit": f"fit {data} {TASK} --out {folder}/front --force",
        "predict": f"predict {folder}/front {data} --out {folder}/out.csv",
        "export": f"export {folder}/front --out {folder}/out.onnx",
        "repair": f"repair {files} --out {folder}/repaired --force",
        "influence": f"influence {files} --out {folder}/rows.csv",
        "audit (10 times the rows)": f"audit {decisions} {TASK} --score score",
    }
    return pd.DataFrame({name: fairfront_command(line) for name, line in lines.items()}, ["seconds", "GB"]).T


def audit_against_fairlearn(rows=1_000_000):
    random, results = np.random.default_rng(0), {}
    y, decisions, codes = random.integers(2, size=(3, rows))
    for name, groups in {"numbers": codes, "words": pd.Series(np.array(["female", "male"])[codes])}.items():
        with stopwatch() as theirs:
            for measure in (demographic_parity_difference, equalized_odds_difference):
                measure(y, decisions, sensitive_features=groups)
        times = []
        for _ in range(5):
            with stopwatch() as ours:
                audit = ff.audit(y, decisions, sensitive_features=groups)
                _ = audit.gap("demographic_parity"), audit.gap("equalized_odds"), audit.by_group
            times.append(ours.seconds)
        results[name] = {
            "fairlearn": theirs.seconds,
            "fairfront": np.median(times),
            "ratio": theirs.seconds / np.median(times),
        }
    return pd.DataFrame(results).T


if __name__ == "__main__":
    source = pd.read_parquet(datasets.parser(__doc__).parse_args().data / "acs/income.parquet")
    print(f"fairfront --help: {np.median([fairfront_command('--help')[0] for _ in range(5)]):.2f} s")
    show("A million decisions, by type of group (seconds)", audit_against_fairlearn())
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (commands(source, Path(scratch), rows) for rows in (500_000, 5_000_000))
    growth = large[["seconds"]] / small[["seconds"]]
    show("Commands", pd.concat({"500,000 rows": small, "5,000,000 rows": large, "growth": growth}, axis=1), 2)
