"""Files as people save them give the same dataset as a clean one, or a message that names the cause."""

import bz2
import gzip
import json
import lzma
import zipfile
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from harness.datasets import limits
from harness.datasets.cards import Layout
from harness.datasets.dataset import Provenance
from harness.datasets.readers.events import read_events
from recommenders.errors import InputError
from tests.datasets.samples import HEADER, ITEMS, ROWS, USERS, clean, identity, text
from tests.helpers import named_rows, parts, prepare


def with_times(write):
    return text([[*row[:3], write(datetime.fromtimestamp(row[3], UTC))] for row in ROWS])


def with_cell(line, column, value):
    rows = [list(row) for row in ROWS]
    rows[line - 2][column] = value
    return text(rows)


def saved(tmp_path, content, name="ratings.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


SAME = {
    "semicolons and decimal commas": text(
        [[*row[:2], str(row[2]).replace(".", ","), row[3]] for row in ROWS], separator=";"
    ),
    "UTF-16 with its mark": text(separator="\t", end="\r\n").encode("utf-16"),
    "a header behind a hash": "# " + text(),
    "invisible marks round ids": text([[f"\u200b{row[0]}", f"{row[1]}\u200b\u00a0", *row[2:]] for row in ROWS]),
    "a session beside the user": text([[*row, "s"] for row in ROWS], [*HEADER, "session_id"]),
    "a shop's names": text(header=["session_id", "SKU", "rating", "timestamp"]),
    "a clock of twelve hours": with_times(lambda time: time.strftime("%m/%d/%Y %I:%M:%S %p")),
    "tabs": text(separator="\t"),
    "pipes": text(separator="|"),
    "byte-order mark and Windows line ends": "\ufeff" + text(end="\r\n"),
    "old Mac line ends": text(end="\r"),
    "empty rows": "\n" + text(end="\n,,,\n  \n\n"),
    "a title": "User and item ratings, 2024\nExported by,the shop\n\n" + text(),
    "Excel's sep line": "sep=;\n" + text(separator=";"),
    "spaces round cells": text(separator=" , ", end=" \n"),
    "quoted cells": '"' + text(separator='", "', end='"\n"')[:-1],
    "trailing separators": text(end=",\n"),
    "MovieLens's names": text(header=["userId", "movieId", "rating", "timestamp"]),
    "other names, order and case": text([row[::-1] for row in ROWS], [" TIME", "Stars ", "ASIN", "User ID"]),
    "RecBole's header": text(
        header=["user_id:token", "item_id:token", "rating:float", "timestamp:float"], separator="\t"
    ),
    "an index and a review": text([[n, *row, '"a, ""b""\nc"'] for n, row in enumerate(ROWS)], ["", *HEADER, "review"]),
    "no header": text(header=None),
    "no header and double colons": text(header=None, separator="::"),
    "milliseconds": with_times(lambda time: int(time.timestamp() * 1000)),
    "nanoseconds": with_times(lambda time: int(time.timestamp()) * 10**9),
    "seconds with a point": with_times(datetime.timestamp),
    "ISO dates": with_times(lambda time: time.strftime("%Y-%m-%d %H:%M:%S")),
    "ISO dates in mixed zones": with_times(
        lambda t: t.astimezone(timezone(timedelta(hours=t.day % 5 - 2))).isoformat()
    ),
    "compact dates": with_times(lambda time: time.strftime("%Y%m%d%H%M%S")),
    "year first with slashes": with_times(lambda time: time.strftime("%Y/%m/%d %H:%M:%S")),
    "day first, with days past 12": with_times(lambda time: time.strftime("%d.%m.%Y %H:%M:%S")),
    "month first, with days past 12": with_times(lambda time: time.strftime("%m/%d/%Y %H:%M:%S")),
    "month names": with_times(lambda time: time.strftime("%d %b %Y %H:%M:%S")),
}


@pytest.mark.parametrize("form", SAME)
def test_another_way_of_saving_gives_the_same_dataset(form, tmp_path):
    path = saved(tmp_path, SAME[form])
    assert identity(prepare(path)) == clean(tmp_path)
    assert read_events({path: None}, Layout(files="x"), Provenance()).ratings.tolist() == [row[2] for row in ROWS]


@pytest.mark.parametrize(
    ("ending", "compress"),
    [
        ("gz", gzip.compress),
        ("BZ2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda raw: pa.compress(raw, "zstd", True)),
    ],
)
def test_compressed_files(ending, compress, tmp_path):
    packed = compress(text().encode())
    assert identity(prepare(saved(tmp_path, packed, f"r.csv.{ending}"))) == clean(tmp_path)
    with pytest.raises(InputError, match="Cannot read"):
        prepare(saved(tmp_path, packed[:-9], f"cut.csv.{ending}"))


@pytest.mark.parametrize(
    "name", ["r[1].csv", "r*.csv.gz", "a::b.csv", "zip::r.csv", "~r.csv", "file:r.csv", "50%20.csv"]
)
def test_a_file_s_name_is_never_a_pattern_or_an_address(name, tmp_path, monkeypatch):
    saved(tmp_path, gzip.compress(text().encode()) if name.endswith(".gz") else text(), name)
    monkeypatch.chdir(tmp_path)
    assert identity(prepare(name)) == clean(tmp_path)


def test_a_zip_of_several_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "r.csv.zip", "w") as archive:
        archive.writestr("2023.csv", text())
        archive.writestr("2024.csv", text())
    with pytest.raises(InputError, match="holds 2 files"):
        prepare(tmp_path / "r.csv.zip")


def test_every_container_gives_the_same_dataset(tmp_path):
    with zipfile.ZipFile(tmp_path / "r.csv.zip", "w") as archive:
        archive.writestr("r.csv", text())
    frame = pd.DataFrame(ROWS, columns=HEADER)
    frame.to_parquet(tmp_path / "plain.parquet")
    dated = frame.assign(timestamp=pd.to_datetime(frame.timestamp, unit="s", utc=True).dt.tz_convert("Asia/Tokyo"))
    dated.astype({"user": "category"}).set_index("item").to_parquet(tmp_path / "typed.PARQUET")
    saved(tmp_path, "\n\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS), "r.jsonl")
    frame.to_json(tmp_path / "array.json", orient="records", indent=2)
    saved(tmp_path, json.dumps(frame.to_dict("list")), "columns.json")
    (tmp_path / "parts").mkdir()
    for number, piece in enumerate((frame[:20], frame[20:])):
        piece.to_parquet(tmp_path / "parts" / f"part-0000{number}.snappy.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Notes on the export"])
    for row in [
        ["A title"],
        [],
        HEADER,
        *([*row[:3], datetime.fromtimestamp(row[3], UTC).replace(tzinfo=None)] for row in ROWS),
    ]:
        (book["log"] if "log" in book else book.create_sheet("log")).append(row)
    for cell in book["log"]["A"]:
        cell.data_type = "s" if cell.value else cell.data_type  # one id starts like a formula
    book.save(tmp_path / "r.xlsx")
    for name in (
        "r.csv.zip",
        "plain.parquet",
        "typed.PARQUET",
        "r.jsonl",
        "array.json",
        "columns.json",
        "parts",
        "r.xlsx",
    ):
        assert identity(prepare(tmp_path / name)) == clean(tmp_path), name


def test_ids_are_text_and_come_back_unchanged(tmp_path):
    dataset = prepare(saved(tmp_path, text()))
    assert sorted(pair for rows in parts(dataset) for pair in named_rows(dataset, rows)) == sorted(
        (user, item) for user in USERS for item in ITEMS
    )


def test_numbers_used_as_ids_keep_their_digits(tmp_path):
    big = 9_007_199_254_740_993
    frame = pd.DataFrame(
        [(big + user, 1e12 + item) for user in range(5) for item in range(5)], columns=["user", "item"]
    )
    frame.to_parquet(tmp_path / "r.parquet")
    frame.astype(int).to_json(tmp_path / "r.jsonl", orient="records", lines=True)
    for name in ("r.parquet", "r.jsonl"):
        ids = prepare(tmp_path / name).ids
        assert (ids.users[0].as_py(), ids.items[0].as_py()) == (str(big), "1000000000000")


EARLY_DAYS = text([[*row[:3], f"0{n % 9 + 1}/0{n % 7 + 1}/2024"] for n, row in enumerate(ROWS)])
REFUSED = {
    "a word for a rating": (with_cell(9, 2, "good"), r"ratings\.csv, line 9, column 'rating': 'good' is not a number"),
    "NaN for a rating": (with_cell(3, 2, "NaN"), "line 3, column 'rating'"),
    "thousands": (with_cell(3, 2, '"1,234"'), "line 3.*decimal comma or a thousands separator"),
    "an empty id": (with_cell(4, 1, ""), "line 4, column 'item': an empty value"),
    "a line number after empty lines": ("title\n\n" + with_cell(4, 3, ""), "line 6, column 'timestamp'"),
    "one time in another unit": (with_cell(5, 3, 1_700_000_000_000), "line 5.*--date-format s"),
    "a date that does not exist": (text([[*ROWS[0][:3], "2024-02-01"], [*ROWS[1][:3], "2024-02-30"]]), "line 3"),
    "day or month first": (EARLY_DAYS, "day or the month first.*--date-format '%m/%d/%Y'"),
    "some times zoned": (text([["a", "b", 1, "2024-01-01 10:00Z"], ["a", "c", 1, "2024-01-01 11:00"]]), "time zone"),
    "times that Excel rounded": (with_times(lambda time: f"{time.timestamp() * 1000:.2E}"), "rounded by a spreadsheet"),
    "an extra cell": (with_cell(7, 1, "a,b"), "line 7: 5 cell"),
    "a missing cell": (text() + "a,b,3\n", "line 58: 3 cell"),
    "an open quotation mark": (with_cell(6, 1, '"open'), "line 6: a quotation mark"),
    "two files joined": (text() + text(), "line 58: the header appears again"),
    "rows above the header": (text(ROWS[:9], None) + text(), r"line \d looks like a row of data.*on line 10"),
    "a header that was sorted to the end": (text(header=None) + text([]), "line 1 looks like a row of data"),
    "unusual names": (text(header=["Who", "What", "How", "When"]), "no user column.*'Who'.*--columns"),
    "a review that reads like a header": ("who,what,text\na1,b1,the user liked this item\n", "no user column.*'who'"),
    "one unusual name": (text(header=["user", "sku2", "rating", "time"]), "no item column.*--columns"),
    "two candidates": (text(header=["user", "item", "date", "time"]), "'date' and 'time'.*--columns timestamp=NAME"),
    "no header and five columns": (text([[*row, 1] for row in ROWS], None), "no header.*--columns"),
    "another encoding": (text().encode("latin-1"), "--encoding cp1252"),
    "UTF-16 without its mark": (text().encode("utf-16-le"), "--encoding"),
    "an empty file": ("", "no rows"),
    "only a header": (text([]), "no rows"),
    "too few rows": (text(ROWS[:12]), "all 12 were dropped as 'outside the 5-core'"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_what_cannot_be_read_for_certain_is_refused_with_its_cause(fault, tmp_path):
    content, message = REFUSED[fault]
    with pytest.raises(InputError, match=message):
        prepare(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (text(header=["Who", "What", "rating", "When"]), "user=who, item=What, time=When"),
        (text(header=["Who", "What", "How", "When"]), "user,item,-,timestamp"),
        (text([row[::-1] for row in ROWS], None), "timestamp,rating,item,user"),
        (text(header=["user", "item", "date", "time"]), "timestamp=time"),
    ],
)
def test_columns_settles_it(content, columns, tmp_path):
    assert identity(prepare(saved(tmp_path, content), columns=columns)) == clean(tmp_path)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("usr=user", "Did you mean 'user'"),
        ("user,item", "has 4 columns"),
        ("rating=mark", "no column 'mark'"),
        ("user,item=x", "mixes"),
    ],
)
def test_a_wrong_columns_flag(columns, message, tmp_path):
    with pytest.raises(InputError, match=message):
        prepare(saved(tmp_path, text()), columns=columns)


def test_date_format_settles_it(tmp_path):
    def second_time(date_format):
        layout = Layout(files="x", date_format=date_format)
        path = saved(tmp_path, text([["a", "b", 1, "01/02/2024"]]))
        return read_events({path: None}, layout, Provenance()).order[0]

    assert second_time("%d/%m/%Y") == datetime(2024, 2, 1, tzinfo=UTC).timestamp()
    assert second_time("%m/%d/%Y") == datetime(2024, 1, 2, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        (SAME["a title"], "2 line(s) above it were skipped"),
        (SAME["no header"], "read as --columns user,item,rating,timestamp"),
        (text([[*row, "x"] for row in ROWS], [*HEADER, "shop"]), "not used: shop"),
        (with_times(lambda time: time.timestamp() / 86_400 + 25_569), "order, but no real times"),
    ],
)
def test_every_assumption_is_announced(content, notice, tmp_path):
    assert notice in " ".join(prepare(saved(tmp_path, content)).provenance.notices)


def test_bad_values_in_json_lines_and_parquet_name_their_place(tmp_path):
    with pytest.raises(InputError, match="line 3, column 'item': an empty value"):
        prepare(saved(tmp_path, '{"user": 1, "item": 2}\n\n{"user": 1, "item": null}\n', "r.jsonl"))
    with pytest.raises(InputError, match="line 2: JSON Lines needs"):
        prepare(saved(tmp_path, '{"user": 1, "item": 2}\n{"user": 1,\n"item": 3}', "r.json"))
    pd.DataFrame({"user": [1, None], "item": [1, 2]}).to_parquet(tmp_path / "r.parquet")
    with pytest.raises(InputError, match="row 2, column 'user'"):
        prepare(tmp_path / "r.parquet")


def test_input_past_a_limit_is_refused(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.LIMITS["bytes"] + 1)
    with pytest.raises(InputError, match="bytes, which is the limit"):
        prepare(tmp_path / "huge.csv")
    with pytest.raises(InputError, match="characters on one line"):
        prepare(saved(tmp_path, gzip.compress(b"a" * (2**24 + 9), 1), "line.csv.gz"))
    with (tmp_path / "long.npy").open("wb") as file:  # a header alone, so reading on would fail in another way
        np.lib.format.write_array_header_1_0(file, {"descr": "<i8", "fortran_order": False, "shape": (10**9, 2)})
    with pytest.raises(InputError, match="rows, which is the limit"):
        prepare(tmp_path / "long.npy")
    monkeypatch.setattr(limits, "INFLATION_FROM", 1000)
    with pytest.raises(InputError, match="100 times its size"):
        prepare(saved(tmp_path, gzip.compress(b"user,item\n" + b"1,1\n" * 10**5), "bomb.csv.gz"))
    monkeypatch.setitem(limits.LIMITS, "lines", 50)
    with pytest.raises(InputError, match="more than 50 lines"):
        prepare(saved(tmp_path, text()))
