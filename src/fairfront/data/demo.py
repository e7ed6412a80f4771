"""The demo's table: Adult, by Becker and Kohavi (1996), doi:10.24432/C5XW20, CC BY 4.0.

Both published files in one, without `fnlwgt` (a survey weight), and with `?` as an empty cell.
"""

from importlib import resources

import pandas as pd


def load_adult() -> pd.DataFrame:
    """48,842 rows of the 1994 US census. The label is `income`; `sex` and `race` are groups."""
    with (resources.files("fairfront.data") / "adult.csv.gz").open("rb") as file:
        return pd.read_csv(file, compression="gzip")
