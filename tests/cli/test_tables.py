"""Files as people save them give what a clean one gives, or a message that names the cause."""

import csv
import gzip
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars
import pytest

from paribus import InputError, datasets
from paribus.cli.loading.sheets import offline_database
from paribus.cli.loading.tables import read_rows
from paribus.cli.options import FileOptions


@pytest.fixture
def table(flats):
    return flats.head(40)


@pytest.fixture
def read(load, linear_file):
    def read(content, name="flats.csv", **options):
        if content is not None:
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        study = load(linear_file, name, "price", **options)
        return study.data.assign(price=study.y)

    return read


def text(table, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def with_line(table, line):
    lines = text(table).splitlines(keepends=True)
    return "".join([*lines[:4], line + "\n", *lines[4:]])


def with_cell(table, column, cell):
    changed = table.astype({column: object})
    changed.loc[3, column] = cell
    return text(changed)


def assert_same(found, table):
    assert list(found) == [*table.columns.drop("price"), "price"]
    assert found.to_dict("list") == table.to_dict("list")
    assert found["construction_year"].dtype == np.int64


SAME = {
    "clean": text,
    "decimal commas": lambda t: text(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: text(t, decimal=","),
    "tabs": lambda t: text(t, sep="\t"),
    "byte-order mark": lambda t: "\ufeff" + text(t, quoting=csv.QUOTE_ALL),
    "Windows line ends": lambda t: text(t, lineterminator="\r\n"),
    "old Mac line ends": lambda t: text(t, lineterminator="\r"),
    "mixed line ends": lambda t: text(t).replace("\n", "\r\n", 5),
    "title": lambda t: "Flats, by price; draft\n\n" + text(t),
    "padded title": lambda t: "Flats,,,,,,\n,,,,,,\n" + text(t),
    "title with commas over semicolons": lambda t: "a, b\n" + text(t, sep=";", decimal=","),
    "empty rows": lambda t: with_line(t, "\n,,,,,,\n   ") + "\n\n",
    "saved index": lambda t: text(t, index=True),
    "extra and reordered columns": lambda t: text(t.assign(note='a,\n"b"').iloc[:, ::-1]),
    "letter case": lambda t: text(t.rename(columns=lambda c: c.upper().replace("_", " ") + " ")),
    "levels in capitals": lambda t: text(t.assign(lift=t.lift.str.upper())),
    "spaces after separators": lambda t: text(t).replace(",", ", "),
    "separator at line ends": lambda t: text(t).replace("\n", ",\n"),
    "thousands commas": lambda t: text(t.assign(price=t.price.map("{:,.0f}".format))),
    "thousands points": lambda t: text(
        t.assign(price=[f"{price / 1000:.3f}" for price in t.price]), sep=";", decimal=","
    ),
}


@pytest.mark.parametrize("save", SAME.values(), ids=SAME)
def test_csv_as_people_save_it(read, table, save):
    assert_same(read(save(table)), table)


REFUSED = {
    "empty": (lambda t: "", "is empty"),
    "header only": (lambda t: text(t.head(0)), "no rows"),
    "misspelt": (lambda t: text(t).replace("floor", "flor"), "no column 'floor'. Is it 'flor'"),
    "repeated": (lambda t: text(pd.concat([t, t.area], axis=1)), "2 columns named 'area'"),
    "word": (lambda t: with_cell(t, "area", "about 50"), "'area' has 'about 50' in row 3"),
    "two decimal marks": (lambda t: with_cell(t, "area", "9,57"), "'area' has '9,57' in row 3"),
    "no outcomes": (lambda t: text(t.assign(price=None)), "'price' holds no outcome"),
    "word for an outcome": (lambda t: with_cell(t, "price", "tbd"), "'tbd' in row 3.*--unknown-o"),
    "long line": (lambda t: with_line(t, "1950,50,5,2,3,Docks,4000,no"), "more cells.*1950"),
    "short line": (lambda t: with_line(t, "1950,50,2,3,Docks,4000"), "fewer cells.*1950"),
    "not UTF-8": (lambda t: text(t.assign(note="é")).encode("cp1252"), "--encoding"),
}


@pytest.mark.parametrize(("save", "cause"), REFUSED.values(), ids=REFUSED)
def test_faulty_csv_is_refused_with_its_cause(read, table, save, cause):
    with pytest.raises(InputError, match=cause):
        read(save(table))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_option_settles_other_encodings(read, table, encoding):
    assert_same(read(text(table.assign(note="é")).encode(encoding), encoding=encoding), table)


@pytest.mark.parametrize(("cell", "sep"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_decimal_option_settles_a_number_with_two_readings(read, table, cell, sep):
    content = text(table.assign(area=cell, price=4000), sep=sep)
    with pytest.raises(InputError, match=f"'{cell}' in row 0.*--decimal"):
        read(content)
    assert read(content, decimal=cell[1])["area"][0] == 1.234
    assert read(content, decimal=",."[cell[1] == ","])["area"][0] == 1234


def test_three_decimals_in_a_plain_csv_are_decimals(read, table):
    assert read(text(table.assign(area=1.234, price=4000)))["area"][0] == 1.234


def test_a_quote_far_down_the_file_is_honoured(read, flats):
    long = pd.concat([flats] * 40, ignore_index=True).assign(note="")
    long.loc[len(long) - 1, "note"] = "late, and quoted"
    assert_same(read(text(long)), long.drop(columns="note"))


def test_a_level_that_the_model_does_not_list_is_kept_and_reported(read, table):
    with pytest.warns(UserWarning, match="in 1 row, 'district' has a level .*'Moon'"):
        assert read(with_cell(table, "district", "Moon"))["district"][3] == "Moon"


@pytest.mark.parametrize("name", ["flats [1].parquet", "flats.xlsx", "flats[1].csv.gz"])
def test_other_formats(read, table, name):
    saved = table.iloc[:, ::-1].set_axis(np.arange(40)[::-1] * 3).rename(columns=str.title)
    if name.endswith("parquet"):
        saved.to_parquet(name)
    elif name.endswith("gz"):
        Path(name).write_bytes(gzip.compress(text(saved).encode()))
    else:
        with pd.ExcelWriter(name, engine="openpyxl") as book:
            pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="Notes")
            saved.to_excel(book, sheet_name="Flats", startrow=3, startcol=1)
    assert_same(read(None, name), table)


def from_typed_columns(rows):
    hours = rows["start"].dt.hour + rows["wait"].dt.total_seconds() / 3600
    return hours + rows["a"] - 2 * rows["A"] + rows["zip"].str.len() + rows["size"].cat.codes


@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_parquet_columns_are_as_pandas_reads_them(load, writer):
    saved = pd.DataFrame(
        {
            "start": pd.date_range("2024-03-30", periods=12, freq="7h", tz="Europe/Paris"),
            "wait": pd.to_timedelta(np.arange(12), unit="min"),
            "a": np.arange(12),
            "A": np.arange(12) % 5,
            "zip": ["007", "7", "10"] * 4,
            "size": pd.Categorical(["small", "large"] * 6, ["small", "large"]),
            "paid": [True, None, False] * 4,
            "y": np.arange(12.0),
        }
    )
    if writer == "pandas":
        saved.to_parquet("data.parquet")
    else:
        polars.from_pandas(saved).write_parquet("data.parquet")
    joblib.dump(from_typed_columns, "model.pkl")
    study = load("model.pkl", "data.parquet", "y")
    expected = pd.read_parquet("data.parquet").drop(columns="y").astype({"paid": float})
    pd.testing.assert_frame_equal(study.data, expected)
    found = study.explainer().predict(study.data)
    np.testing.assert_allclose(found, from_typed_columns(expected))
    rows = read_rows(Path("data.parquet"), len, study.data, FileOptions())
    np.testing.assert_allclose(study.explainer().predict(rows), found)


def test_excel_numbers_are_not_reread_by_the_marks_of_its_text_cells(read, table):
    table.assign(area=1.234, price="9,57").to_excel("flats.xlsx")
    assert list(read(None, "flats.xlsx").loc[0, ["area", "price"]]) == [1.234, 9.57]


def test_an_excel_formula_without_a_result_is_not_taken_for_missing(read, table):
    table.assign(area=[np.nan, *table.area[1:]]).to_excel("flats.xlsx")
    assert read(None, "flats.xlsx")["area"].isna().tolist() == [True] + [False] * 39
    table.assign(area="=B2*2").to_excel("flats.xlsx")
    with pytest.raises(InputError, match=r"'area' has '=B2\*2' in row 0"):
        read(None, "flats.xlsx")


def test_sheet_option_settles_two_sheets_that_fit(read, table):
    with pd.ExcelWriter("flats.xlsx") as book:
        table.head(5).to_excel(book, sheet_name="train")
        table.to_excel(book, sheet_name="test")
    with pytest.raises(InputError, match=r"'train' and 'test'.*--sheet"):
        read(None, "flats.xlsx")
    assert_same(read(None, "flats.xlsx", sheet="test"), table)


@pytest.mark.parametrize("name", ["flats.parquet", "flats.xlsx"])
def test_a_damaged_file_is_named(read, table, name):
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        read(text(table), name)


def test_new_rows_keep_codes_as_text_where_the_data_has_text():
    Path("new.csv").write_text("code,size\n007,2\n")
    like = pd.DataFrame({"code": ["007", "A1"], "size": [1, 2]})
    rows = read_rows(Path("new.csv"), len, like, FileOptions())
    assert rows.to_dict("list") == {"code": ["007"], "size": [2]}


def test_dates_that_could_be_day_first_need_their_format():
    Path("new.csv").write_text("day,size\n01/02/2024,2\n")
    like = pd.DataFrame({"day": pd.to_datetime(["2024-01-01"]), "size": [1]})
    with pytest.warns(UserWarning, match=r"'01/02/2024'.*--date-format"):
        assert read_rows(Path("new.csv"), len, like, FileOptions())["day"][0] == "01/02/2024"
    rows = read_rows(Path("new.csv"), len, like, FileOptions(date_format="%d/%m/%Y"))
    assert rows["day"][0] == pd.Timestamp(2024, 2, 1)


def test_one_word_among_numbers_is_reported_where_the_model_does_not_say_what_it_takes(load, table):
    joblib.dump(datasets.apartment_price, "formula.joblib")
    Path("flats.csv").write_text(with_cell(table, "area", "about 50"))
    with pytest.warns(UserWarning, match=r"'about 50' in row 3.*read as text"):
        load("formula.joblib", "flats.csv", "price")


def test_duckdb_may_not_download_extensions():
    with offline_database() as (database, _):
        setting = database.sql("SELECT current_setting('autoinstall_known_extensions')")
        assert setting.fetchall() == [(False,)]
