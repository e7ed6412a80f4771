import tracemalloc

import numpy as np
import pytest
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, SubsetRandomSampler, TensorDataset

import fairfront as ff
from tests.optional import nn, torch
from tests.support import PARITY, Part, Recurrent, fitted, gap, mlp, three

TRAINING, VALIDATION, TEST = three(rows=900)


def dataset(part, columns=3):
    return TensorDataset(*(torch.tensor(column) for column in part[:columns]))


def test_a_shuffled_loader_trains_as_its_arrays_do():
    options = {"model": mlp(), "method": "cpt", "references": [(1, 1)], "epochs": 2}
    expected = ff.train(**TRAINING.fit, **options)
    front = ff.train(DataLoader(dataset(TRAINING), batch_size=50, shuffle=True), **options)
    np.testing.assert_allclose(front[0].predict_proba(dataset(TEST, 1)), expected[0].predict_proba(TEST.X), atol=1e-4)


def test_influence_is_that_of_the_arrays():
    model = fitted(mlp(), TRAINING)
    expected = ff.influence(model, **TRAINING.fit, validation=VALIDATION)
    scores = ff.influence(
        model, dataset(TRAINING, 2), sensitive_features=TRAINING.s, validation=(dataset(VALIDATION), None, None)
    )
    np.testing.assert_allclose(scores, expected, atol=0.01 * expected.abs().max())


@pytest.mark.parametrize(
    "part_of",
    [
        Subset,
        lambda whole, rows: DataLoader(whole, sampler=rows, batch_size=100),
        lambda whole, rows: DataLoader(whole, sampler=SubsetRandomSampler(rows), batch_size=100),
    ],
)
def test_parts_of_one_dataset_are_read_as_such_and_may_not_overlap(part_of):
    model, whole, rows = fitted(nn.Linear(5, 1), TRAINING), dataset(TRAINING), np.arange(900)[::-1].copy()
    training, validation = (Part(*(column[some] for column in TRAINING)) for some in (rows[:600], rows[600:]))
    expected = ff.influence(model, **training.fit, validation=validation)
    scores = ff.influence(model, part_of(whole, rows[:600]), validation=(part_of(whole, rows[600:]), None, None))
    np.testing.assert_allclose(scores, expected, atol=1e-6)
    with pytest.raises(ff.InputError, match="overlap"):
        ff.influence(model, part_of(whole, rows[:600]), validation=(part_of(whole, rows[400:]), None, None))


def test_any_module_is_repaired_from_a_dataset():
    torch.manual_seed(0)
    model = fitted(Recurrent(), TRAINING)
    loaders = [DataLoader(dataset(part), batch_size=512) for part in (TRAINING, VALIDATION)]
    front = ff.repair(model, loaders[0], validation=(loaders[1], None, None), constraints=PARITY, points=5)
    assert gap(front[-1].predict(dataset(TEST)), TEST) < 0.15 < 0.3 < gap(front[0].predict(dataset(TEST)), TEST)


class Wide(Dataset):
    """Each row's five numbers, repeated to 5,000 when it is asked for."""

    def __init__(self, part):
        self.part = part

    def __len__(self):
        return len(self.part.y)

    def __getitem__(self, row):
        return torch.tensor(self.part.X[row]).float().repeat(1000) / 30, self.part.y[row], self.part.s[row]


def test_a_datasets_inputs_are_never_all_in_memory():
    training, validation, _ = map(Wide, three(rows=4000))
    tracemalloc.start()
    ff.influence(mlp(5000, 2), training, validation=(validation, None, None), curvature_rows=64, damping=1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 5000 * 4 / 2


def test_what_a_dataset_lacks_is_named():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter([])

    with pytest.raises(ff.InputError, match="hold no group"):
        ff.train(dataset(TRAINING, 2), model=mlp())
    with pytest.raises(ff.InputError, match="IterableDataset"):
        ff.train(Stream(), model=mlp())
    with pytest.raises(ff.InputError, match="torch module"):
        ff.train(dataset(TRAINING))
