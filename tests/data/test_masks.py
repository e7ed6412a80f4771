import numpy as np
import pandas as pd
import pytest

from fairfront.core.columns import without_mask
from fairfront.data.checks.fingerprints import fingerprints
from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.io import records


@pytest.mark.parametrize("dtype", [bool, int, np.float32, str, object, "datetime64[D]", "timedelta64[s]"])
def test_a_masked_cell_of_any_type_is_missing(dtype):
    values = np.ma.array(np.array([1, 2, 3]).astype(dtype), mask=[False, True, False])
    saved = records.decode(*records.encode(values)) if values.dtype.kind not in "mM" else without_mask(values)
    for plain in (without_mask(values), saved):
        assert type(plain) is np.ndarray
        assert pd.isna(plain).tolist() == [False, True, False]
    assert without_mask(values[:1]).dtype == values.dtype


@pytest.mark.parametrize("width", [3, 250])
def test_the_value_under_a_mask_is_never_read(width):
    cells = np.random.default_rng(0).normal(size=(30, width))
    masked = np.ma.array(cells, mask=cells > 2)
    with_nan = masked.filled(np.nan)
    np.testing.assert_array_equal(fingerprints(masked), fingerprints(with_nan))
    np.testing.assert_array_equal(np.asarray(AsGiven.fit(masked)(masked)), with_nan)
    expected = TableEncoder.fit(with_nan, "trees")(with_nan)
    np.testing.assert_array_equal(TableEncoder.fit(masked, "trees")(masked), expected)


def test_masked_cells_of_a_datasets_items_are_missing():
    torch = pytest.importorskip("torch")
    X = np.ma.masked_equal([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], 4.0)
    y = np.ma.masked_equal([1, 0, 7], 7)
    rows = LazyRows.of(torch.utils.data.DataLoader(list(zip(X, y)), batch_size=3))
    np.testing.assert_array_equal(rows.inputs(), X.filled(np.nan))
    np.testing.assert_array_equal(rows.labels(), [1, 0, np.nan])
