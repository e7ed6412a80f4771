"""Compare methods on your own network, and ask which training rows widen its gap."""

import torch
from torch import nn

import fairfront as ff
from fairfront.data.demo import load_adult


class Residual(nn.Module):
    def __init__(self, features, width=32):
        super().__init__()
        self.inlet, self.outlet = nn.Linear(features, width), nn.Linear(width, 1)
        self.block = nn.Sequential(nn.GELU(), nn.Dropout(0.1), nn.Linear(width, width))

    def forward(self, x):
        hidden = self.inlet(x)
        return self.outlet(torch.relu(hidden + self.block(hidden)))


adult = load_adult()
training, validation = (
    (rows.drop(columns="income"), rows.income, rows.sex) for rows in (adult[:30_000], adult[30_000:])
)
X, y, sex = training
task = {"sensitive_features": sex, "validation": validation, "constraints": "demographic_parity"}

# The class is called with the number of encoded features.
steered = ff.train(X, y, model=Residual, references=[(3, 2), (1, 1), (1, 3)], **task)
repaired = ff.train(X, y, model=Residual, method="fair-ij", **task)
print(steered.table[["reference", "wanted_ratio", "reached_ratio", "accuracy", "gap"]].round(3))
for name, front in {"cpt+": steered, "fair-ij": repaired}.items():
    print(name, "hypervolume in (error, gap):", round(front.hypervolume(reference=(0.24, 0.2)), 4))
(steered + repaired).plot().figure.savefig("own-network.png")

plain = next(point for point in repaired if point.original)
task["validation"] = (plain.encode(validation[0]), *validation[1:])
harm = ff.influence(plain.model, plain.encode(X), y, **task)
print(adult.loc[harm.nlargest(5).index, ["age", "relationship", "occupation", "sex", "income"]])
