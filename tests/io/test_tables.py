import csv
import gzip
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairfront as ff
from fairfront.io.tables import delimited, source, values
from fairfront.io.tables.reading import TableFile
from fairfront.io.tables.source import Source
from fairfront.io.tables.values import Interpreter
from fairfront.io.tables.writing import write_table

CLEAN = pd.DataFrame(
    {
        "label": [1, 0, 1, 0] * 10,
        "région": ["NA", "None", "São Paulo", "Zürich, Süd"] * 10,
        "amount": np.arange(40) * 1000.25 - 2000.5,
        "joined": pd.date_range("2021-01-05", periods=40, freq="9D"),
    }
)
TEXT = CLEAN.to_csv(index=False)
HEADER, *LINES = TEXT.splitlines()


def read(path, options=None, **conventions):
    file = TableFile(Source(path, ["label", "région"], **options or {}))
    cells = pd.concat(file.chunks([file.find(name) for name in CLEAN])).set_axis(CLEAN.columns, axis=1)
    return Interpreter(separator=file.separator, **conventions)(cells)


def lines(*parts):
    return "\n".join(parts).encode()


def with_amounts(style, **options):
    return CLEAN.assign(amount=CLEAN.amount.map(style)).to_csv(index=False, **options).encode()


FORMS = {
    "plain": TEXT.encode(),
    "semicolons and decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=",").encode(),
    "tabs": CLEAN.to_csv(index=False, sep="\t").encode(),
    "bars, all quoted": CLEAN.to_csv(index=False, sep="|", quoting=csv.QUOTE_ALL).encode(),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "windows": TEXT.encode("cp1252"),
    "gzip": gzip.compress(TEXT.encode()),
    "title": lines("Report, final", "", "made today,,,", HEADER, *LINES),
    "blank rows and totals": lines(HEADER, "", *LINES[:5], "  ", *LINES[5:], f"Total,,{CLEAN.amount.sum()},", ",,,"),
    "units and a footnote": lines(HEADER, ",,EUR,", *LINES, "", "Source: our ledger"),
    "header in capitals": lines(HEADER.upper().replace(",", " , "), *LINES),
    "repeated names": lines(HEADER + ",x,x", *(line + ",1,2" for line in LINES)),
    "spellings": lines(HEADER, *LINES[:2], LINES[2].replace("São Paulo", " SÃO  paulo."), *LINES[3:]),
    "money": with_amounts("${:,.2f}".format),
    "thousands points": with_amounts(lambda v: f"{v:_.2f}".replace(".", ",").replace("_", "."), sep=";"),
    "day first": CLEAN.to_csv(index=False, date_format="%d/%m/%Y").encode(),
    "month first": CLEAN.to_csv(index=False, date_format="%m/%d/%y").encode(),
    "month names": CLEAN.to_csv(index=False, date_format="%d %b %Y").encode(),
    "json lines": CLEAN.to_json(orient="records", lines=True, date_format="iso").encode(),
    "parquet": CLEAN.to_parquet(),
}


def assert_clean(table):
    pd.testing.assert_frame_equal(table.astype(CLEAN.dtypes), CLEAN)
    assert [dtype.kind for dtype in table.dtypes] == ["i", "O", "f", "M"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(form, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CELLS", 64)
    (path := tmp_path / "a [copy]*.dat").write_bytes(FORMS[form])
    assert_clean(read(path))


def test_a_file_without_a_header(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(lines("|a title", *LINES))
    assert_clean(read(path, {"columns": list(CLEAN)}))
    with pytest.raises(ff.InputError, match="--columns"):
        read(path)


def test_the_sheet_with_the_columns_is_found(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["hello"] * 99}).to_excel(book, sheet_name="about")
        CLEAN.to_excel(book, sheet_name="2021", index=False, startrow=2, startcol=1)
    assert_clean(read(path))
    with pd.ExcelWriter(path, mode="a") as book:
        CLEAN.to_excel(book, sheet_name="2022")
    with pytest.raises(ff.InputError, match="--sheet"):
        read(path)
    assert_clean(read(path, {"sheet": "2022"}))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (HEADER.encode(), "no rows"),
        (FORMS["gzip"][:-30], "Cannot read"),
        (FORMS["parquet"][:-30], "Cannot read"),
        (b"PK\x03\x04 broken", "spreadsheet"),
        (lines(HEADER, *LINES, "1,Zürich, Süd,5.5,2021-01-01"), "Row 41.* 5 cells"),
        (lines(HEADER, *LINES, "1,NA,about 5,2021-01-01"), "row 41 of the data has 'about 5'"),
        (lines(HEADER, *LINES, "1,NA,5,2021-02-31"), "2021-02-31"),
        (lines(HEADER, "1,a,1,01/02/2024", "0,b,2,03/04/2024"), "--day-first"),
        (lines("label;région;amount;joined", "1;a;1,234;", "0;b;2,500;"), "--decimal"),
        (lines(HEADER.replace("amount", "amuont"), *LINES), "Did you mean 'amuont'"),
        (lines(HEADER + ",label", *(line + ",1" for line in LINES)), "more than one column named 'label'"),
    ],
)
def test_what_is_broken_or_ambiguous_names_its_cause(content, cause, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(ff.InputError, match=cause):
        read(path)


def test_options_settle_what_is_ambiguous(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(lines("label;région;amount;joined", "1;a;1,234;01/02/2024"))
    assert read(path, decimal=",", day_first=True).iloc[0, 2:].tolist() == [1.234, pd.Timestamp("2024-02-01")]
    assert read(path, decimal=".", day_first=False).iloc[0, 2:].tolist() == [1234, pd.Timestamp("2024-01-02")]


def test_written_text_cannot_run_as_a_formula(tmp_path):
    write_table(
        [pd.DataFrame({"=id": ["=1+1", "+cmd", " @x", "-2+3", "-5", "<=50K", None], "n": -1.5})], tmp_path / "a.csv"
    )
    first, numbers = zip(*csv.reader((tmp_path / "a.csv").open()))
    assert first == ("'=id", "'=1+1", "'+cmd", "' @x", "'-2+3", "-5", "<=50K", "") and numbers[1] == "-1.5"


CELL = st.one_of(
    st.integers(-99, 10**17).map(str),
    st.floats(-1e6, 1e6).map(repr),
    st.sampled_from(["1.234", "12.500", "007", "+3", "1E5", ".5", "5.", "inf", "nan", "NA", "?", "1,5", "a", None]),
)


@settings(max_examples=100)
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=3), st.sampled_from(",;\t"), st.sampled_from([None, ","]))
def test_the_short_cut_for_plain_numbers_changes_no_reading(rows, separator, decimal):
    def outcome():
        try:
            return Interpreter(decimal=decimal, separator=separator)(pd.DataFrame(rows, dtype=values.CELLS)).pipe(
                lambda table: (table.to_csv(), list(map(str, table.dtypes)))
            )
        except ff.InputError as error:
            return str(error)

    quick = outcome()
    with mock.patch.object(values, "bare_numbers", return_value=None):
        assert quick == outcome()


def cells_of(tmp_path, *rows, **options):
    (path := tmp_path / "a.csv").write_bytes(lines(*rows))
    file = TableFile(Source(path, ["a"], **options))
    return pd.concat(file.chunks(file.names)).fillna("").to_numpy().tolist()


NUMBERS = [f"p{n},{n},{n}.5" for n in range(1, 7)]


@pytest.mark.parametrize(
    ("before", "after", "rows"),
    [
        ([], ["Total,21,24"], 6),
        ([], ["Summe,21,", ",,", "Source: our ledger", "* checked twice"], 6),
        ([], ["a,b,c", "# made by a script", "q,1,"], 7),
        ([",EUR,-"], [], 6),
        ([], ["Total Wine,3,"], 7),
        ([], ["q"], 7),
        ([",NA,?"], [], 7),
        ([",,"], [], 7),
    ],
)
def test_layout_is_left_out_and_what_could_be_data_is_kept(tmp_path, before, after, rows):
    assert len(cells_of(tmp_path, "a,b,c", *before, *NUMBERS, *after)) == rows


def test_a_last_row_that_may_be_data_is_asked_about(tmp_path):
    rows = ["a,b,c", *NUMBERS, "Total,3,4"]
    with pytest.raises(ff.InputError, match="--footer 0 or --footer 1"):
        cells_of(tmp_path, *rows)
    assert [len(cells_of(tmp_path, *rows, footer=count)) for count in (0, 1)] == [7, 6]


def test_a_lone_name_at_the_end_is_not_taken_for_a_remark(tmp_path):
    with pytest.raises(ff.InputError, match="--footer"):
        cells_of(tmp_path, "a,b", "Acme,1", "Bolt,2", "Sum Wai Lee,")


def test_one_columns_order_of_dates_does_not_overrule_the_users():
    table = pd.DataFrame({"clear": ["01/31/2024"], "unclear": ["01/02/2024"]}, dtype=values.CELLS)
    assert Interpreter(day_first=True)(table).iloc[0].dt.strftime("%m-%d").tolist() == ["01-31", "02-01"]


def test_given_names_cost_no_row(tmp_path):
    assert cells_of(tmp_path, "1,,", "x,a,z", columns=list("abc")) == [["1", "", ""], ["x", "a", "z"]]
    assert cells_of(tmp_path, "A,B,C", "x,y,z", columns=list("abc")) == [["x", "y", "z"]]


def test_irregular_rows_keep_their_place_in_a_long_file(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CELLS", 64)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    rows = [str(n) if n == 700 else f'{n},"x\ny"\n' if n == 20 else f"{n},z" for n in range(1000)]
    assert [int(row[0]) for row in cells_of(tmp_path, "a,b", *rows)] == list(range(1000))
    assert cells_of(tmp_path, "a, b", '1, "x, y"', '2, "z"') == [["1", "x, y"], ["2", "z"]]
    assert cells_of(tmp_path, "a", "1", "", "3", "", "") == [["1"], [""], ["3"]]


@pytest.mark.parametrize("rows", [["a,b", '1,"x', "2,y", "3,z"], ["a b c", "1 2 3", "1 3"]])
def test_an_unclosed_quote_or_a_cell_lost_among_spaces_is_refused(tmp_path, rows):
    with pytest.raises(ff.InputError, match=r"end of data|2 cells"):
        cells_of(tmp_path, *rows)


def test_a_features_codes_are_kept_and_a_stated_kind_is_obeyed():
    table = pd.DataFrame({"zip": ["02134", "10001"] * 5, "day": "20240131", "icd": ["1.1", "1.10"] * 5}, dtype="string")
    table = table.astype(values.CELLS)
    with pytest.raises(ff.InputError, match="--numeric icd or --categorical icd"):
        Interpreter()(table)
    assert Interpreter({"icd": "category"})(table).iloc[1].tolist() == ["10001", 20240131, "1.10"]
    stated = Interpreter({"zip": "number", "day": "date", "icd": "number"})(table)
    assert stated.iloc[0].tolist() == [2134, pd.Timestamp("2024-01-31"), 1.1]


def test_a_rare_word_counts_wherever_it_stands():
    table = pd.DataFrame({"remark": [None, "late"] + [None] * 3 * values.SAMPLE_ROWS}, dtype=values.CELLS)
    assert Interpreter()(table).remark.dropna().tolist() == ["late"]


def test_labels_that_a_file_stores_as_text_are_still_numbers(tmp_path):
    pd.DataFrame({"y": ["0", "1"], "code": ["0", "1"]}).to_parquet(path := tmp_path / "a.parquet")
    cells = next(TableFile(Source(path)).chunks(["y", "code"]))
    assert Interpreter({"y": values.LABEL})(cells).iloc[1].tolist() == [1, "1"]


def test_parts_may_differ_in_their_types_and_columns(tmp_path):
    pd.DataFrame({"a": [1], "b": [None]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"b": ["x"], "a": [2.5], "c": [7]}).to_parquet(tmp_path / "1.parquet")
    table = pd.concat(TableFile(Source(tmp_path)).chunks(["a", "b", "c"]))
    assert table.to_csv(index=False, header=False).split() == ["1.0,,", "2.5,x,7"]
    assert len(pd.concat(TableFile(Source(tmp_path)).chunks(["c"]))) == 2
