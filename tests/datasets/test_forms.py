"""One synthetic log in the forms in which the field writes it, and the signs of a misreading that stop the reader."""

import json
import re

import pytest

from recommenders.errors import InputError
from tests.helpers import named_rows, parts, prepare

WALKS = {str(user): [str(20 + (user + step) % 9) for step in range(6 + user % 3)] for user in range(1, 19)}
SPLIT = {
    part: {user: items[cut] for user, items in WALKS.items()}
    for part, cut in {"train": slice(-2), "valid": slice(-2, -1), "test": slice(-1, None)}.items()
}
PAIRS = [(user, item) for user, items in WALKS.items() for item in items]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def in_lists(template, joiner, walks=WALKS):
    return "".join(template.format(user, joiner.join(items), len(items)) + "\n" for user, items in walks.items())


def as_split(name, write):
    return {
        name.format(part=part, number=number): write(walks) for number, (part, walks) in enumerate(SPLIT.items(), 1)
    }


def as_rows(walks):
    return lines([("user", "item"), *((user, item) for user, items in walks.items() for item in items)], "\t")


def with_histories(walks):
    """As RecBole writes them: a row for each item but a user's first, with at most three items before it."""
    rows = [
        (user, " ".join(WALKS[user][max(0, place - 3) : place]), item)
        for user, items in walks.items()
        for item in items
        if (place := WALKS[user].index(item))
    ]
    return lines([("user_id:token", "item_id_list:token_seq", "item_id:token"), *rows], "\t")


def marked(header, marks):
    rows = (
        (user, item, mark)
        for mark, walks in zip(marks, SPLIT.values(), strict=True)
        for user in walks
        for item in walks[user]
    )
    return lines([("user", "item", header), *rows])


def labelled(header, yes, no):
    return lines([("user", "item", header), *((*pair, yes) for pair in PAIRS), *((user, "99", no) for user in WALKS)])


def read(folder, files, **options):
    for name, content in (files if isinstance(files, dict) else {"log.csv": files}).items():
        (folder / name).write_text(content, encoding="utf-8")
    return prepare(folder, **{"scenario": "sequential"} | options)


def by_user(dataset):
    found = [{} for _ in SPLIT]
    for walks, rows in zip(found, parts(dataset), strict=True):
        for user, item in named_rows(dataset, rows):
            walks.setdefault(user, []).append(item)
    return found


SAME = {
    "a line for each user": in_lists("{} {}", " "),
    "a colon after the user": in_lists("{}:{}", ","),
    "a colon and spaces": in_lists("{}: {}", " "),
    "a list in a cell": "user,item\n" + in_lists('{},"[{}]"', ", "),
    "Python's list of strings": "user;item\n" + in_lists("{};['{}']", "', '"),
    "NumPy's list": "user,item\n" + in_lists("{},[{}]", " "),
    "a column of sequences": "user_id,sequence_item_ids\n" + in_lists('{},"{}"', ","),
    "lists of items and times": "user\titems\ttime\n"
    + lines(((user, items[::-1], list(range(len(items), 0, -1))) for user, items in WALKS.items()), "\t"),
    "JSON with a list for each user": {"log.json": json.dumps(WALKS, indent=1)},
    "JSON Lines with lists": {"log.jsonl": "\n".join(json.dumps({"user": u, "items": i}) for u, i in WALKS.items())},
    "a label": labelled("label", 1, 0),
    "a click that is true or false": labelled("Click", True, False),
    "a column of record labels": lines([("user", "item", "label"), *((*pair, "Decca") for pair in PAIRS)]),
    "a split column": marked("split", ["Train", "val", "TEST"]),
    "MMRec's split column": marked("x_label", [0, 1, 2]),
    "a table of items beside it": {"buys.tsv": as_rows(WALKS), "shop.csv": "item_id,title\n20,a\n21,b\n"},
    "split files of lines, some short": as_split("{part}.txt", lambda walks: in_lists("{} {}", " ", walks)),
    "split files with colons": as_split("{part}.txt", lambda walks: in_lists("{}:{}", ",", walks)),
    "split files of JSON": as_split("{part}.json", json.dumps),
    "numbered split files": as_split("{part}1.txt", as_rows),
    "NCF's files": as_split("a.{part}.rating", as_rows) | {"a.test.negative": "(1,2)\t3\n"},
    "RecBole's parts": as_split("a.part{number}.inter", as_rows),
    "RecBole's histories": as_split("a.{part}.inter", with_histories),
    "histories in one file": {"a.inter": with_histories(WALKS)},
}


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_log(form, tmp_path):
    assert by_user(read(tmp_path, SAME[form])) == list(SPLIT.values())


def with_column(header, values):
    return lines([("user", "item", header), *((*pair, value) for pair, value in zip(PAIRS, values, strict=False))])


def padded(items):
    return ["0"] * (9 - len(items)) + items


DAYS = [(1 + n % 28, 1 + n // 28) for n in range(len(PAIRS))]
SETTLED = {
    "ratings of 0 and 1": (labelled("rating", 1, 0), "holds only 0 and 1", {"columns": "label=rating"}),
    "ratings of -1 and 1": (labelled("rating", 1.0, -1.0), "only -1 and 1", {"protocol": "{min_rating: 1}"}),
    "a missing user": (as_rows(WALKS | {"NaN": WALKS["1"]}), "--ignore-users NaN", {"ignore_users": "NaN"}),
    "padding": (
        "user,items\n" + in_lists("{},{}", " ", {user: padded(items) for user, items in WALKS.items()}),
        "'0' looks like padding",
        {"ignore_items": "0"},
    ),
    "lists without brackets": (
        "user,item\n" + in_lists("{},{}", " "),
        "--columns items=item",
        {"columns": "items=item"},
    ),
    "times under another name": (
        with_column("t_dat", [f"2021-{month:02}-{day:02}" for day, month in DAYS]),
        "--columns timestamp=t_dat",
        {"columns": "timestamp=t_dat"},
    ),
    "dates as numbers with the year last": (
        with_column("date", [f"{day}{month:02}2021" for day, month in DAYS]),
        "--date-format '%d%m%Y'",
        {"date_format": "%d%m%Y"},
    ),
    "a split under another name": (marked("set", list(SPLIT)), "--columns split=set", {"columns": "split=set"}),
    "folds in a split column": (with_column("split", [3] * len(PAIRS)), "--columns split=-", {"columns": "split=-"}),
    "a label with classes": (with_column("label", range(len(PAIRS))), "--columns label=-", {"columns": "label=-"}),
}


@pytest.mark.parametrize("form", SETTLED)
def test_an_ambiguous_file_is_refused_with_the_flag_that_gives_the_log(form, tmp_path):
    content, message, flags = SETTLED[form]
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path, content)
    assert by_user(read(tmp_path, content, **flags)) == list(SPLIT.values())


def test_lines_that_start_with_their_count_have_their_numbers_for_users(tmp_path):
    with pytest.raises(InputError, match="--columns count,items"):
        read(tmp_path, in_lists("{2} {1}", " "))
    found = by_user(read(tmp_path, in_lists("{2} {1}", " "), columns="count,items"))
    assert [list(walks.values()) for walks in found] == [list(walks.values()) for walks in SPLIT.values()]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (as_split("{part}.csv", as_rows) | {"test.csv": "user,item\n1,27.0\n"}, r"test\.csv, line 2.*'27\.0'"),
        (as_rows(WALKS) + "1\t9.78E+12\n", "'9.78E.12' looks rounded by a spreadsheet"),
        (lines((f"B00000000{item[1]}", user, 5) for user, item in PAIRS), "looks like ASINs.*item,user,rating"),
        (
            lines((1_600_000_000 + n, *pair) for n, pair in enumerate(PAIRS)),
            "(?s)No rows.*as --columns user,item,rating",
        ),
        ({"data1.txt": as_rows(WALKS), "test1.txt": as_rows(WALKS)}, r"test1\.txt looks like a test file"),
        ({"a.part1.inter": as_rows(WALKS), "a.part2.inter": as_rows(WALKS)}, "but not three"),
        (
            {"a.inter": with_histories(WALKS) + "1\t77 78 79\t80\n"},
            "does not end with the item of the user's row before",
        ),
        (labelled("click", 1, ""), "an empty value is neither 1 nor 0"),
        ({"log.json": "[1, 2]"}, "entry 1: an array must hold objects"),
        ({"log.xlsx": "user,item"}, "as a workbook"),
    ],
)
def test_what_no_flag_can_mend_is_refused_with_its_cause(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, files)


def test_a_check_can_be_overruled(tmp_path):
    dataset = read(tmp_path, as_rows(WALKS | {"NA": WALKS["1"]}), as_is="Missing_Ids")
    assert "NA" in dataset.ids.users.to_pylist()


@pytest.mark.parametrize("scenario", ["cf", "sequential"])
def test_a_split_without_validation_gives_some_training_rows_and_keeps_its_test_rows(scenario, tmp_path):
    earlier = {user: items[:-1] for user, items in WALKS.items()}
    files = {"train.txt": in_lists("{} {}", " ", earlier), "test.txt": in_lists("{} {}", " ", SPLIT["test"])}
    train, validation, test = by_user(dataset := read(tmp_path, files, scenario=scenario))
    assert (test, len(dataset.visible.validation)) == (SPLIT["test"], len(WALKS))
    assert {user: sorted(train[user] + validation[user]) for user in train} == {
        u: sorted(i) for u, i in earlier.items()
    }
    assert (validation == SPLIT["valid"]) == (scenario == "sequential")  # without times, cf draws them at random
