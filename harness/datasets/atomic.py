"""The rows of a split as RecBole's atomic files have them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.datasets.dataset import Rows, SearchData
from harness.datasets.queries import asked, query_kind
from recommenders.errors import InputError

FIELDS = {"user": "user_id:token", "item": "item_id:token"}  # any other column is a float
LONGEST_HISTORY = 50  # RecBole's MAX_ITEM_LIST_LENGTH


def file_name(name: str, part: str) -> str:
    """RecBole finds these with ``benchmark_filename: [train, valid, test]``."""
    return f"{name}.{'valid' if part == 'validation' else part}.inter"


def write(table: pa.Table, path: Path) -> None:
    """No spreadsheet opens such a file, so a cell that starts with a minus stays as it is."""
    table.to_pandas().to_csv(path, sep="\t", index=False, lineterminator="\n")


def interactions(data: SearchData, part: str, table: pa.Table, parts: Mapping[str, Rows]) -> pa.Table:
    """The part's ``table`` under RecBole's headers. In the sequential scenario, each row gets its history."""
    table = table.rename_columns([FIELDS.get(name, f"{name}:float") for name in table.column_names])
    order = [one for one in ("context", "train", "validation", "test") if one in parts]
    if data.scenario != "sequential" or part == "context":
        return table
    if pc.any(pc.match_substring(data.ids.items, " ")).as_py():
        raise InputError("RecBole parts the items of a history by spaces, and an id of this data has one.")
    rows, earlier = parts[part], [parts[one] for one in order[: order.index(part)]]
    users, items = (np.concatenate([getattr(one, name) for one in (*earlier, rows)]) for name in ("users", "items"))
    by_user = np.argsort(users, kind="stable")
    ids = np.array(data.ids.items.to_pylist(), dtype=object)[items[by_user]]
    ends = np.argsort(by_user)[len(users) - len(rows) :]  # where each of the part's rows stands among all
    wanted = np.ones(len(rows), dtype=bool)
    if part != "train" and query_kind(data) == "together":
        ends = ends[np.searchsorted(rows.users, rows.users)]
    elif part != "train":
        wanted = asked(data, earlier, rows)
    starts = np.maximum(np.searchsorted(users[by_user], rows.users), ends - LONGEST_HISTORY)
    histories = pa.array([" ".join(ids[start:end]) for start, end in zip(starts, ends, strict=True)], pa.string())
    return table.append_column("item_id_list:token_seq", histories).filter(wanted & (starts < ends))


def items(data: SearchData) -> pa.Table:
    """The whole catalogue, with a column for each modality."""
    columns = {FIELDS["item"]: data.ids.items}
    for modality, matrix in data.features.items():
        columns[f"{modality}:float_seq"] = pa.array(" ".join(map(str, vector)) for vector in matrix)
    return pa.table(columns)
