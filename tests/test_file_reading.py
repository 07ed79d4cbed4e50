"""How files as people save them are read, and what is asked or refused."""

import datetime as dt
import gzip
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_helpers import convert, read

from ttita_sql.errors import TtitaError

LINES = ["shop,size,price,day"] + [
    f"{'abc'[i % 3] * 2},{i % 10},{'' if i % 9 == 4 else f'{i % 10 * 2}.50'},2008-11-{1 + i % 28:02}" for i in range(40)
]
CLEAN = "\n".join(LINES) + "\n"


def with_days(spelling):
    return (
        "\n".join([LINES[0], *(f"{line[:-10]}{dt.date.fromisoformat(line[-10:]):{spelling}}" for line in LINES[1:])])
        + "\n"
    )


@pytest.fixture
def saved(tmp_path):
    def save(text, name="in.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def column(saved):
    """Reads these cells as a column."""

    def read_cells(*cells, delimiter=",", **flags):
        text = f"row{delimiter}x\n" + "".join(f'{i}{delimiter}"{cell}"\n' for i, cell in enumerate(cells))
        return [row["x"] for row in read(saved(text), **flags)]

    return read_cells


STYLES = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "a title": "Prices, by shop\n\n" + CLEAN,
    "a padded title": "Prices,,,\n,,,\n" + CLEAN,
    "facts above": "Source,Survey\nUpdated,2020-01-31\n" + CLEAN,
    "a note below": CLEAN + "\nSource: our survey\n",
    "a row of totals": CLEAN + "Total,180,1000.00,\n",
    "totals with no label": CLEAN + ",180,,\n",
    "a row of units": CLEAN.replace("day\n", "day\n,m²,$,\n"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LINES),
    "year first": with_days("%Y/%m/%d"),
    "a month's name": with_days("%d %b %Y"),
    "day first": with_days("%d.%m.%Y"),
    "month first": with_days("%m/%d/%Y"),
}


@pytest.mark.parametrize("style", STYLES)
def test_what_has_one_reading_needs_no_flag_and_comes_back_as_it_was(saved, tmp_path, style):
    assert read(saved(STYLES[style], "styled.data")) == read(saved(CLEAN))
    assert convert(tmp_path / "styled.data", tmp_path / "out.data").read_bytes().decode() == STYLES[style]


@pytest.mark.parametrize("between", ["\r\n", "\n   \n", "\n\n,,,\n", f"\n{LINES[0]}\n", ",,\n"])
def test_untidy_lines_are_ordinary(saved, between):
    assert read(saved("\n".join(LINES[:9]) + between + "\n".join(LINES[9:]))) == read(saved(CLEAN))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "mac_roman", "utf-8-sig"])
def test_any_codec_is_read_and_written(saved, tmp_path, encoding):
    source = saved(CLEAN.replace("aa", "Café"), encoding=encoding)
    assert read(source, encoding=encoding)[0]["shop"] == "Café"
    assert convert(source, tmp_path / "out.csv", encoding=encoding).read_bytes() == source.read_bytes()


def test_compressed_files(saved, tmp_path):
    packed = convert(saved(CLEAN), tmp_path / "out.csv.gz")
    assert gzip.decompress(packed.read_bytes()).decode() == CLEAN
    assert read(convert(packed, tmp_path / "out.jsonl.zst")) == read(packed)


@pytest.mark.parametrize(
    "text, said",
    [
        ("\n".join(LINES[1:]), "--no-header"),
        ("aa,bb,cc\n" * 9, "--no-header"),
        (CLEAN.replace("\nbb,4", '\n"bb,4', 1).replace("\naa,6", '\naa",6', 1), "--quote ''"),
        (CLEAN.replace("\nbb,4", '\n"bb,4', 1), "Line 6 .* quote"),
        (CLEAN.replace("\nbb,4", '\n"b"b,4', 1), "Line 6 .* quote"),
        (CLEAN + "aa,1,2,2008-11-01,5\n", "Row 42 .* 5 fields"),
        ("a,b\n1,2\n" + "3,4,5\n" * 40, "Row 3 .* 3 fields"),
        (CLEAN + "aa,1\n", "Row 42 .* 2 fields"),
        ("all,all,2020,2020\n".replace("2020", "sales") + CLEAN, "--skip 1"),
        (CLEAN.replace(",,", ",?,"), r"--na '\?'"),
        (CLEAN.replace(",,", ",<0.5,"), "--kind price=category"),
        (CLEAN.replace("aa", "NA"), "--na NA"),
        (CLEAN.replace(",,", ",NA,").replace("aa", "NA").upper(), "'SHOP' holds 'NA'"),
        (CLEAN.replace("2008-11-", "01/02/20"), "--date-format %d/%m/%Y.*--date-format %m/%d/%Y"),
        (CLEAN.replace(",,", ",-200.0,").replace(",7,", ",-200,"), "--na -200"),
        (LINES[0], "no records"),
        ("", "is empty"),
        ("just words\n" * 2 + "more\n", "--delimiter"),
    ],
    ids=lambda each: each[:24],
)
def test_what_is_ambiguous_or_broken_is_named(saved, text, said):
    with pytest.raises(TtitaError, match=said):
        read(saved(text))


def test_apostrophes_are_no_quotes_unless_named(saved):
    source = saved("title,n\n'80s hits,1\nsong,2\ntruckin',3\n")
    assert [row["title"] for row in read(source)] == ["'80s hits", "song", "truckin'"]
    assert read(saved("title,n\n'a, \\'b',1\n"), quote="'", escape="\\") == [{"title": "a, 'b", "n": 1}]


def test_headers_of_years_and_without_row_names(saved):
    assert list(read(saved("land,2019,2020,2021\nA,1,2,3\nB,4,5,7\n"))[0]) == ["land", "2019", "2020", "2021"]
    assert read(saved("x,y\nr1,2,3\nr2,5,7\n"))[0] == {"rownames": "r1", "x": 2, "y": 3}
    assert list(read(saved("x,X,,rowid\n1,2,3,4\n"))[0]) == ["x", "X_1", "column2", "rowid"]


def test_a_firm_called_total_is_a_record(saved):
    assert len(read(saved(CLEAN + "Total,3,2.50,2008-11-01\n"))) == 41


def test_numbers(column):
    assert column("1,234.5", "-2", "") == [1234.5, -2, None]
    assert column("1.234,5", "\u22122") == [1234.5, -2]
    assert column("1 234", "12") == [1234, 12]
    assert column("$1,200.00", "($5.50)", "-$1.00") == [1200, -5.5, -1]
    assert column("+5", "-3") == [5, -3]
    assert column("1,234", "2,500", delimiter=";") == [1.234, 2.5]
    assert column("1,234", "2,500", decimal_comma=False) == [1234, 2500]
    assert column("1.000000000000000056e-01") == [0.1]
    assert column("0.12345678901234567891", "2") == [Decimal("0.12345678901234567891"), 2]
    assert column("-200", "-200,0", "1,5", delimiter=";", na=["-200"]) == [None, None, 1.5]
    for codes in ["007", "12"], ["+49", "+1"], ["1e999", "1e-999"], ["170 555 019", "171 555 020"], ["9" * 20]:
        assert column(*codes) == codes
    for unsure in ["1,234", "2,500"], ["1,2", "3"]:
        with pytest.raises(TtitaError, match="--decimal-comma"):
            column(*unsure)


def test_times(column, saved):
    assert column("11/14/2008 3:05 PM", "1/2/2008") == [dt.datetime(2008, 11, 14, 15, 5), dt.datetime(2008, 1, 2)]
    assert column("May 2, 2008", "March 14, 2008") == [dt.date(2008, 5, 2), dt.date(2008, 3, 14)]
    assert column("18.00.00") == [dt.time(18)]
    assert column("20081114", date_format=["%Y%m%d"]) == [dt.date(2008, 11, 14)]
    assert read(saved("ordered,shipped\n01/02/2008,14/02/2008\n"))[0]["ordered"] == dt.date(2008, 2, 1)


def test_a_unit_or_a_short_year_goes_to_another_format_as_written(saved, tmp_path):
    source = saved("weight,born\n12.5 kg,14/11/55\n,\nNA,15/11/55\n")
    output = convert(source, tmp_path / "out.parquet", {"weight": "3"})
    assert read(output) == [{"weight": "12.5 kg", "born": "14/11/55"}, {"weight": "3.0 kg", "born": "15/11/55"}]


def test_json_comes_back_as_it_was(saved, tmp_path):
    text = (
        '{"n":1180591620717411303425,"x":0.10,"tags":["a"],"more":{"b":1,"a":0.12345678901234567891},"day":"2020-1-5"}\n'
        '{"n":1,"x":null,"tags":[],"more":{"c":{}},"any":"a","Any":1e999}\n'
        '{"x":NaN,"any":5}\n'
    )
    source = saved(text, "in.jsonl")
    assert convert(source, tmp_path / "out.jsonl").read_text() == text
    first = read(convert(source, tmp_path / "out.parquet"))[0]
    assert (first["n"], first["tags"], first["day"]) == (2**70 + 1, ["a"], "2020-1-5") and "67891}" in first["more"]
    assert json.loads(convert(source, tmp_path / "out.json", {"x": "2"}).read_text())[2] == {"x": 2, "any": 5}
    for broken, said in ('{"a":1,"a":2}', "more than once"), ("[1]", "must be an object"), ('{"a":1}\n{"a"', "line 2"):
        with pytest.raises(TtitaError, match=said):
            read(saved(broken, "in.json"))


def test_json_strings_that_spell_values_are_filled_as_values_and_stay_strings(saved, tmp_path):
    source = saved('{"seen":"2020-01-01T10:00:00Z","price":"2.50","id":"12"}\n{"seen":null}\n', "in.jsonl")
    assert read(source)[0] == {"seen": dt.datetime(2020, 1, 1, 10, tzinfo=dt.UTC), "price": 2.5, "id": "12"}
    fills = {"seen": "TIMESTAMPTZ '2020-01-02 11:00:00+00'", "price": "3"}
    assert (
        convert(source, tmp_path / "out.jsonl", fills)
        .read_text()
        .endswith('{"seen":"2020-01-02T11:00:00Z","price":"3.00"}\n')
    )
    assert pq.read_table(convert(source, tmp_path / "out.parquet", fills))["price"].to_pylist() == ["2.50", "3.00"]


def test_only_folders_below_the_input_are_columns(tmp_path):
    for folder, name in ("zip=02134/year=2020", "part.parquet"), ("zip=10001/year=2021", "000000_0"):
        (path := tmp_path / "g=old/data" / folder).mkdir(parents=True)
        pq.write_table(pa.table({"g": ["a"]}), path / name)
    (tmp_path / "g=old/data/_SUCCESS").touch()
    assert read(tmp_path / "g=old/data") == [
        {"g": "a", "year": 2020, "zip": "02134"},
        {"g": "a", "year": 2021, "zip": "10001"},
    ]


def test_parquet_that_would_be_rounded_is_refused(tmp_path):
    pq.write_table(pa.table({"wide": pa.array([Decimal(10**50 + 1)], pa.decimal256(60, 2))}), tmp_path / "a.parquet")
    with pytest.raises(TtitaError, match="'wide' is a decimal of 60 digits"):
        read(tmp_path / "a.parquet")
    pq.write_table(pa.table({"id": [2**60 + 1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"id": [1.0]}), tmp_path / "b.parquet")
    with pytest.raises(TtitaError, match="'id' has long integers"):
        read(tmp_path)


def test_durations_and_nanoseconds_keep_their_meaning(tmp_path):
    pq.write_table(given := pa.table({"took": pa.array([5, None], pa.duration("s"))}), tmp_path / "in.parquet")
    assert pq.read_table(convert(tmp_path / "in.parquet", tmp_path / "out.parquet")) == given
    assert convert(tmp_path / "in.parquet", tmp_path / "out.csv").read_text() == "took\n5 s\n\n"
    pq.write_table(pa.table({"seen": pa.array([123456789], pa.timestamp("ns", "UTC"))}), tmp_path / "in.parquet")
    try:
        assert ".123456789" in convert(tmp_path / "in.parquet", tmp_path / "out.csv").read_text()
    except TtitaError as error:
        assert "needs DuckDB 2.0" in str(error)
