"""Train a toxicity classifier that flags harmless comments equally often, whichever group they mention.

Give it Jigsaw's train.csv, or nothing for a few made-up comments in the same format. It needs the [text] extra.
"""

import sys

import numpy as np
import pandas as pd

import fairfront as ff

IDENTITIES = ["white", "black", "asian", "latino"]


def made_up_comments(rows=5_000):
    """Two invented clubs stand in for identities. One draws more abuse, so a model learns to flag it."""
    random = np.random.default_rng(0)
    rovers = random.random(rows) < 0.5
    toxic = random.random(rows) < np.where(rovers, 0.7, 0.2)
    unclear = random.choice(["at it again", "something else", "back in town", "quite a crowd"], rows)
    clear = np.where(
        toxic, random.choice(["idiots", "a disgrace"], rows), random.choice(["friendly", "good fun"], rows)
    )
    words = np.where(random.random(rows) < 0.4, unclear, clear)
    texts = [
        f"{'Rovers' if r else 'United'} fans are {w}, says seat {n}" for n, (r, w) in enumerate(zip(rovers, words))
    ]
    return pd.DataFrame({"comment_text": texts, "target": 0.1 + 0.7 * toxic, "rovers": rovers, "united": ~rovers})


if len(sys.argv) > 1:
    comments = pd.read_csv(sys.argv[1], usecols=["comment_text", "target", *IDENTITIES]).dropna()
else:
    comments = made_up_comments()

# Labels and identities are shares of raters, cut at 0.5. A comment may mention several groups, or none.
mentions = ff.Memberships(comments.drop(columns=["comment_text", "target"]))
with ff.show_progress():
    front = ff.train(
        comments.comment_text,
        comments.target,
        label_threshold=0.5,
        sensitive_features=mentions,
        constraints="false_positive_rate_parity",
    )
point = front.select(max_gap=0.15)
for name, audit in {"Before": point.change.before, "After": point.audit}.items():
    print(name, audit.by_group[["size", "fpr", "tpr", "bpsn_auc"]].round(3), sep="\n")

front.save("toxicity-front", force=True, report=True)
print(ff.load("toxicity-front").selected().predict(["Rovers fans are friendly", "United fans are idiots"]))
