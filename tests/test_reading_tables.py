"""Files as people save them give the values of a clean one, or an error that names the cause."""

import csv
import gzip
import re
from datetime import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cgmmd import Notice
from cgmmd.tables.columns import Columns, as_frame
from cgmmd.tables.dates import as_dates
from cgmmd.tables.options import Selection
from cgmmd.tables.pairs import read_pairs
from cgmmd.tables.schema import typed
from cgmmd.tables.values import Spelling, as_numbers

pytestmark = pytest.mark.filterwarnings("ignore::cgmmd.Notice")

CLEAN = """town,day,size,open,price
Köln,2024-01-13,1234.5,true,1200
Évry,2024-02-01,-22.25,false,13
Köln,2024-03-05,,true,14
Évry,2024-03-06,0.5,true,15000
"""
FRAME = pd.DataFrame(
    {
        "town": ["Köln", "Évry"] * 2,
        "day": pd.to_datetime(["2024-01-13", "2024-02-01", "2024-03-05", "2024-03-06"]),
        "size": [1234.5, -22.25, None, 0.5],
        "open": [True, False, True, True],
        "price": [1200, 13, 14, 15000],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
DATE = r"(\d{4})-(\d\d)-(\d\d)"
SAME = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "tabs": CLEAN.replace(",", "\t"),
    "windows": GERMAN.replace("\n", "\r\n"),
    "last commas": CLEAN.replace("\n", ",\n"),
    "one last comma": CLEAN.replace("13\n", "13,\n"),
    "footnote": CLEAN + "\nSource: the shops\n",
    "totals and source": CLEAN + "Total,,1212.75,,16227\nSource: the shops,,,,\n",
    "source with a comma": CLEAN + "Source: the shops, 2024\n",
    "glossary": "price  in euros\nsize  in metres\n" + CLEAN,
    "world bank gaps": CLEAN.replace(",,", ",..,"),
    "write.table": FRAME.to_csv(sep=" ", na_rep="NA", quoting=csv.QUOTE_ALL).removeprefix('"" '),
    "savetxt": "# " + CLEAN.replace(",,", ",nan,").replace(",", " "),
    "compact dates": re.sub(DATE, r"\1\2\3", CLEAN),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed": CLEAN.replace("Köln", "Ko\u0308ln", 1),
    "capitals": CLEAN.replace("Köln", " KÖLN ", 1).replace("true", "TRUE"),
    "title": "Prices, by town\nExported,2024\n\n" + CLEAN,
    "group names": "where,when,,what,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "padding": ",,,,,,\n" + "".join(f",{line},\n,,,,,,\n" for line in CLEAN.splitlines()),
    "gap words": CLEAN.replace(",,", ",NA,"),
    "pipes": CLEAN.replace(",", " | "),
    "spaces": " " + CLEAN.replace(",,", ",?,").replace(",", "   ").replace("\n", " \n  "),
    "quoted": "\n".join('"' + line.replace(",", '", "') + '"' for line in CLEAN.splitlines()),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("15000", '"15,000"'),
    "thousands points": GERMAN.replace("1234", "1.234").replace("15000", "15.000"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234").replace("-22", "−22"),
    "day first": re.sub(DATE, r"\3/\2/\1", CLEAN),
    "month first": re.sub(DATE, r"\2/\3/\1", CLEAN),
    "dots": re.sub(r"20(\d\d)-(\d\d)-(\d\d)", r"\3.\2.\1", GERMAN),
    "month names": CLEAN.replace("2024-01-13", "13 Jan 2024"),
    "wide digits": CLEAN.replace("1200", "\uff11200"),
    "totals": CLEAN + "Total,,1212.75,,16227\n",
    "index": FRAME.to_csv(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, target="price", name="table.csv", **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_pairs(Selection(path=str(tmp_path / name), target=target, **options))

    return read


def assert_clean(pairs):
    x, y, *_ = pairs

    assert x.iloc[:, 0].tolist() == ["köln", "évry"] * 2
    assert x.iloc[:, 1].tolist() == FRAME.day.tolist()
    assert np.array_equal(x.iloc[:, 2:], FRAME[["size", "open"]].astype(float), equal_nan=True)
    assert y.iloc[:, 0].tolist() == FRAME.price.tolist()


@pytest.mark.parametrize("target", ["price", " PRICE", "-1"])
@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it(read, name, target):
    assert_clean(read(SAME[name], target))


def test_other_formats(read, tmp_path):
    FRAME.to_parquet(tmp_path / "table.parquet")

    with pd.ExcelWriter(tmp_path / "table.XLSX", engine="openpyxl") as book:
        pd.DataFrame(np.ones((9, 9))).to_excel(book, sheet_name="notes")
        FRAME.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)

    assert_clean(read(None, name="table.parquet"))
    assert_clean(read(None, name="table.XLSX"))


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_of_merged_cells_the_first_has_the_value(read, tmp_path):
    with pd.ExcelWriter(tmp_path / "table.xlsx", engine="openpyxl") as book:
        FRAME.to_excel(book, sheet_name="data", index=False, startrow=1)
        (sheet := book.sheets["data"])["A1"] = "Prices, by town"
        sheet.merge_cells("A1:E1")
        sheet.merge_cells("C4:C5")  # a size, and the missing one below it

    assert_clean(read(None, name="table.xlsx"))


def test_arrays(read, tmp_path):
    np.savez(tmp_path / "pairs.npz", x=np.arange(8).reshape(4, 2), y=[[1], [2], [np.nan], [4]])
    x, y, *_ = read(None, "", "pairs.npz")

    assert (x.to_numpy().tolist(), y.y0.tolist()) == ([[0, 1], [2, 3], [6, 7]], [1, 2, 4])


@pytest.mark.parametrize("above", ["", "Prices\n\n", "Prices,,,,\n", "0,1,2,3,4\n"])
def test_without_a_header_columns_go_by_position(read, above):
    assert_clean(read(above + CLEAN.partition("\n")[2], "4"))


@pytest.mark.parametrize(
    ("content", "message", "option", "expected"),
    [
        ("a;price\n1.234;1\n2.500;2", "line 2.*'1.234'.*--decimal", {"decimal": ","}, [1234, 2500]),
        ('a,price\n"1,234",1\n7,2', "line 2.*--decimal", {"decimal": ","}, [1.234, 7]),
        (
            "a,price\n1,1\n2,2\nlost,3",
            "line 4.*'lost'.*--missing",
            {"missing": "Lost"},
            [1, 2, None],
        ),
        ("a,price\n1,1\n2,2\n3+,3", r"'3\+'.*--categories", {"categories": "a"}, ["1", "2", "3+"]),
        ("a,price\n1 kg,1\n2 kg,2", "'1 kg'.*not a plain", {"categories": "a"}, ["1 kg", "2 kg"]),
        ("a,price\n1,1\ninf,2", "line 3.*'inf'.*--missing", {"missing": "inf"}, [1, None]),
        ("a,price\n01/02/2024,1", "--dates", {"dates": "dmy"}, [pd.Timestamp(2024, 2, 1)]),
        (b"a,price\nK\xc3\xb6ln,1\nK\xf6ln,2", "line 3.*--encoding", None, None),
        (b"a,price\nK\xf6ln,1", "line 2.*--encoding", {"encoding": "cp1252"}, ["köln"]),
        (
            "a,price\nköln,1".encode("utf-16"),
            "line 1.*--encoding",
            {"encoding": "utf-16"},
            ["köln"],
        ),
        ("a,price\nx,1".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, ["x"]),
        ("a,price\n" + "".join(f"13/1/{i:02},1\n" for i in range(0, 99, 3)), "century", None, None),
        (
            "a,price\n" + "1,2.5\n2,3.5\n3,-999\n" * 3,
            "line 4.*--missing -999",
            {"missing": "-999"},
            [1, 2] * 3,
        ),
        ("a,price\nm,$\n1,2\n3,4\n5,6", "line 2.*'\\$'", None, None),
        ("a,b,price\n1,2,3\n4,5\n6,7,8", "Line 3 has 2 fields", None, None),
        ("a,b,price\n1,2,3\n4,5,5,6\n6,7,8", "Line 3 has 4 fields", None, None),
        ("a,price\n1,2,3\n4,5,6\n7,8,9", "Line 2 has 3 fields", None, None),
        ('a,b,price\n1,"x,3\n4,y,5\n6,z,8', "fields|quote", None, None),
        ('price,a\n1,x\n2,"open\n3,y\n4,z\n', "Line 3 opens a quote", None, None),
        ("a,price\n55:10,1\n1:02:30,2", "line 2.*hours or minutes", None, None),
        ('a,b,price\n4.250,"1,2",1', "--decimal", {"ignore": "b"}, [4.25]),
        (
            "a,price\n" + "".join(f"{i}.5,1\nND,1\nND,1\n" for i in range(12)),
            "'ND'.*--missing",
            {"missing": "ND"},
            [v for i in range(12) for v in (i + 0.5, None, None)],
        ),
        (
            "a,price\n" + "".join(f"11-03-{day:02},1\n" for day in range(1, 29)),
            "--dates ymd",
            {"dates": "ymd"},
            [*pd.date_range("2011-03-01", periods=28)],
        ),
        ("a,a,price\n1,2,3", "2 columns are named 'a'", None, None),
        ("a,prise\n1,2", "Did you mean 'prise'", None, None),
        ("1,2\n3,4", "No header was found.*0 to 1", None, None),
        ("a,price\n1,2024-01-13\n2,2024-02-13", "'price' is a date", None, None),
        ("a,price\n1,NA\n2,", "None of the 2 rows", None, None),
        ("a,price\n", "no rows", None, None),
        ("", "no rows", None, None),
        ("price" + ",c" * 6000, "6,001 columns.*limit", None, None),
        (
            "a,price\n" + "".join(f"c{i % 1001},1\n" for i in range(3003)),
            "1,001 categories.*limit",
            None,
            None,
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_unclear_is_named_and_an_option_settles_it(
    read, content, message, option, expected
):
    with pytest.raises(ValueError, match=message):
        Columns.fit((table := read(content)).x, table.schema)

    if option:
        assert [None if pd.isna(v) else v for v in read(content, **option).x.a] == expected


@pytest.mark.parametrize(
    "name", ["table.xlsx", "table.parquet", "table.npz", "t.csv.gz", "t.bz2", "t.zip", "t.json"]
)
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        read(CLEAN, name=name)


def test_identifiers_and_free_text_are_left_out_but_a_time_index_is_not(read):
    rows = np.arange(40)
    notes = ["The nest was never seen full."] * 38 + [
        "No blood was taken here.",
        "It got away from us.",
    ]
    frame = pd.DataFrame(
        {"userId": 77 * rows, "name": [f"n{i}x" for i in rows], "note": notes, "year": 1980 + rows}
    )

    with pytest.warns(Notice) as notices:
        x = read(frame.assign(price=1.5).to_csv()).x

    assert list(x) == ["year"]
    assert [str(n.message).split("'")[1] for n in notices] == ["Unnamed: 0", *frame.columns[:3]]
    assert list(read(None, features="userid,name").x) == ["userId", "name"]


def test_the_header_that_pandas_gives_an_array_is_one(read):
    x, y, *_ = read(pd.DataFrame([[5, 6, 7], [8, 9, 1]]).to_csv(), "1")

    assert (x.values.tolist(), y.values.tolist()) == ([[5, 7], [8, 1]], [[6], [9]])


def test_types_that_parquet_and_pandas_have(read, tmp_path):
    columns = {"user_id": [[1], [2]], "blob": [b"\xff", b"\xfe"], "at": [time(9), time(9, 30)]}
    columns |= {"quarter": pd.period_range("1970Q1", periods=2, freq="Q"), "price": [1, 2]}
    pd.DataFrame(columns, pd.date_range("1970", periods=2)).to_parquet(tmp_path / "t.parquet")
    x, *_, schema, _ = read(None, name="t.parquet")

    assert Columns.fit(x, schema).encode(x)[:, :3].tolist() == [[0, 32400, 0], [1, 34200, 90]]


def test_numbers_with_text_become_categories_only_aloud(read):
    with pytest.warns(Notice, match="'a' is taken as categories"):
        read("a,price\n" + "1st,1\n2nd,2\n" * 3)
    with pytest.raises(ValueError, match=r"'<0\.5'"):
        read("a,price\n" + "<0.5,1\n<0.5,2\n0.7,3\n" * 3)


def test_bounds_go_by_column(read):
    assert read(CLEAN, "size,price", bounds="price=0:,-30:2e4").bounds == ([-30, 0], [2e4, np.inf])

    with pytest.raises(ValueError, match=r"'price', line 5, the value '15000.*outside"):
        read(CLEAN, bounds="0:2000")


@given(st.lists(st.floats(-1e15, 1e15), min_size=1), st.sampled_from(["{!r}", "{:,.4f}", "{:e}"]))
def test_numbers_are_read_as_python_reads_them(values, form):
    texts = [form.format(value) for value in values]
    expected = [float(text.replace(",", "")) for text in texts]

    for mark, swap in ((".", {}), (",", str.maketrans(".,", ",."))):
        column = pd.Series([text.translate(swap) for text in texts])

        assert as_numbers(column, Spelling(mark))[0].tolist() == expected


@pytest.mark.parametrize(
    ("text", "hour"),
    [
        ("1970-01-13T10:00:00+06:00", 4),
        ("1970-01-13 10:00", 10),
        ("1970/1/13", 0),
        ("1970-01-13 10:00 GMT+2", 8),
        ("1970-01-13 10:00 UTC-02:30", 12.5),
        ("13/01/1970 10:00 -05:00", 15),
        ("Jan 13, 1970 1:00 PM", 13),
        ("13-Jan-70", 0),
    ],
)
def test_times_with_offsets_are_instants(text, hour):
    dates, _ = as_dates(pd.Series(["1970-01-13T00:00:00Z", text, None]), Spelling())

    assert (dates[1] - dates[0]) / np.timedelta64(1, "h") == hour
    assert np.isnat(dates[2])


@pytest.mark.parametrize("years", [[1941, 1968, 1969, 2003], [2019, 2024], [1925, 1960]])
def test_years_of_two_digits_stay_together_in_a_query_too(years):
    column = pd.Series([f"13/01/{year % 100:02}" for year in years])
    dates, spelling = as_dates(column, Spelling())
    alone = [as_dates(column[i : i + 1], spelling)[0][0] for i in range(len(years))]

    assert pd.DatetimeIndex(dates).year.tolist() == pd.DatetimeIndex(alone).year.tolist() == years


@pytest.mark.parametrize(
    ("name", "values", "line"),
    [
        ("a", ["1.2.10", "1.3.11", "2.1.12"], "category"),
        ("version", ["10.11.12", "10.12.10"], "category"),
        ("a", ["10.11.12", "10.12.10"], "date, dmy, two-digit years from 1962"),
        ("a", [20230623, 20240101], "date, two-digit years from 1974"),
        ("a", [20230623, 20231301], "number"),
        ("Post Code", [10115, 80331, 20095], "category"),
        ("a", ["02134", "10001", "94110"], "category"),
        ("a", [10115, 80331, 20095], "number"),
        ("a", range(1, 61), "left out"),
        ("day", range(1, 61), "number"),
        ("a", [f"{'AB ' * (i % 4 == 0)}{7919 * i}" for i in range(60)], "left out"),
        ("a", [1.5, 7, 3, 2, -999], "number, missing: -999"),
        ("a", [647, 2040, 900, -200], "number, missing: -200"),
        ("a", [18, 40, 90, 999], "number, missing: 999"),
        ("a", [-150, -30, 80, -200], "number"),
        ("a", [0, 0, 0, 5000, 5100], "number"),
        ("a", ["y", "n"], "category"),
        ("a", [1, 2, -999, -9999999], "number, missing: -9999999, -999"),
        ("a", [49, 99, 199, 999], "number"),
        ("a", ["18.00.00", "19.00.00"], "category"),
        ("release_date", ["01.02.2011"], "date, dmy, two-digit years from 1962"),
        ("zip_median_income", [51000, 73000], "number"),
    ],
)
def test_what_a_column_is_taken_for(read, name, values, line):
    frame = pd.DataFrame({name: np.resize([*values], 60), "other": 0.5, "y": np.sin(np.arange(60))})
    table = read(frame.to_csv(), "y")

    assert str(table.schema.fields[1]) == f"{name}: {line}"
    assert len(table.y) == 60


def test_spaces_and_then_a_tab_part_the_columns(read):
    x, y, *_ = read('18.0   8   307.0\t"ford torino"\n15.0   4   350.0\t"audi 100"\n', "0")

    assert (x["2"].tolist(), y["0"].tolist()) == ([307, 350], [18, 15])


def test_numbers_from_python_are_what_their_type_says():
    frame = pd.DataFrame({"n": range(60), "zip": [10115, 80331] * 30, "b": [1, 2, -999] * 20})

    assert typed(frame)[0].equals(frame.astype(float))


def test_the_export_of_a_statistics_office(read):
    names = ["Region", *map(str, range(1950, 2025))]
    rows = [names, *([f"Region {i % 3}", *np.arange(75) + i / 7] for i in range(9))]
    lines = ["".join(f'"{cell}",' for cell in row) for row in [["Source", "A, B"], [], *rows]]
    x, y, *_ = read("\r\n".join(lines).encode("utf-8-sig"), "2024")

    assert (list(x), y["2024"].tolist()) == (names[:-1], [74 + i / 7 for i in range(9)])


DIALECTS = [
    {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M:%S", "lineterminator": "\r\n"},
    {"sep": "\t", "na_rep": "NA", "encoding": "utf-8-sig"},
    {"sep": "|", "quoting": csv.QUOTE_ALL},
    {"sep": " ", "na_rep": "null", "date_format": "%d %b %Y %H:%M:%S"},
]
WRITERS = {
    **{f"{i}.csv": partial(pd.DataFrame.to_csv, index=False, **d) for i, d in enumerate(DIALECTS)},
    **{f"t.csv{end}": pd.DataFrame.to_csv for end in ("", ".gz", ".bz2", ".xz", ".zip")},
    "t.parquet": pd.DataFrame.to_parquet,
    "t.feather": pd.DataFrame.to_feather,
    "t.xlsx": partial(pd.DataFrame.to_excel, index=False),
    "t.json": partial(pd.DataFrame.to_json, orient="records", date_format="iso"),
    "t.jsonl.gz": partial(pd.DataFrame.to_json, orient="records", date_format="iso", lines=True),
}


@pytest.mark.parametrize("seed", range(4))
def test_a_random_table_reads_back_equal_in_every_format(read, tmp_path, seed):
    rng, rows = np.random.default_rng(seed), 8 * 3**seed
    words = ["köln", "são paulo", 'say "hi"', "a,b;c", "東京", "@sum"]
    makers = [
        lambda: (rng.normal(size=rows) * 10.0 ** rng.integers(-2, 7)).round(4),
        lambda: rng.integers(-50, 50, rows),
        lambda: rng.random(rows) < 0.5,
        lambda: rng.choice(words, rows),
        lambda: pd.to_datetime(rng.integers(2 * 10**9, size=rows), unit="s"),
    ]
    columns = {f"{rng.choice(words)} {i}": pd.Series(makers[i % 5]()) for i in rng.permutation(7)}
    frame = pd.DataFrame({n: c.mask(rng.random(rows) < 0.1) for n, c in columns.items()})
    frame["price"] = (rng.normal(size=rows) / 3).round(5)

    for name, write in WRITERS.items():
        write(frame, tmp_path / name)
        x, y, *_ = read(None, name=name)

        assert (list(x), y.price.tolist()) == (list(columns), frame.price.tolist()), name

        for title, found in x.items():
            expected = frame[title].fillna("") if found.dtype == "category" else frame[title]
            assert found.dropna().tolist() == expected.dropna().tolist(), (name, title)
            assert found.isna().tolist() == expected.isna().tolist(), (name, title)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"price" + b",1" * 2**21, "columns, and the limit"),
        (b"a,price\n" + b"1,2\n" * 2**19, "values, and the limit"),
        (b"a,price\n" + b"1" * 2**24, "unpacks to over"),
    ],
    ids=["wide", "long", "large"],
)
def test_a_compressed_file_past_a_limit_is_never_in_memory(read, monkeypatch, content, message):
    monkeypatch.setattr("cgmmd.tables.files.MOST_UNPACKED", 2**23)
    monkeypatch.setattr("cgmmd.tables.files.MOST_VALUES", 10**6)
    monkeypatch.setattr("cgmmd.tables.reading.in_utf8", lambda *_: pytest.fail("It was read."))

    with pytest.raises(ValueError, match=message):
        read(gzip.compress(content, 1), name="t.csv.gz")


def test_the_encoding_is_the_one_written_by_hand():
    frame = as_frame(pd.DataFrame({"gene": ["AA", "Aa", "aa", "Aa"], "dose": [1, None, 3, 9]}))
    expected = [[1, 0, 0, 1, 0], [0, 1, 0, 3, 1], [0, 0, 1, 3, 0], [0, 1, 0, 9, 0]]

    assert Columns.fit(*typed(frame)).encode(frame[["dose", "gene"]]).tolist() == expected
