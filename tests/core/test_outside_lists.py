"""harness.score, on lists for the synthetic demo data whose figures are known."""

import json
import math

import pandas as pd
import pytest
import torch

from harness import api
from harness.evaluation.holdouts import final_holdout
from harness.evaluation.ranking import evaluate
from harness.workspace.layout import Workspace
from tests.helpers import CPU, call, call_json, prepare

DATA = ["--dataset", "demo", "--scenario", "sequential"]


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    return api.prepare(api.Data("demo", scenario="sequential"), workspace=tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="module")
def lists(split):
    """Thirty unseen items for each user, with their test item third."""
    everything = pd.concat([split.train, split.validation, split.test])
    known, catalogue, rows = everything.groupby("user")["item"].agg(set), everything["item"].unique(), []
    for user, answer in zip(split.test["user"], split.test["item"], strict=True):
        wrong = [item for item in catalogue if item not in known[user]][:29]
        rows += [(user, rank, item) for rank, item in enumerate([*wrong[:2], answer, *wrong[2:]], 1)]
    return pd.DataFrame(rows, columns=["user", "rank", "item"])


def score(folder, table, *flags, status=0, **dialect):
    table.to_csv(folder / "lists.csv", index=False, **dialect)
    return call("score", *DATA, "--name", "Rival", "--lists", "lists.csv", *flags, cwd=folder, status=status)


def row(folder, *flags):
    (split,) = call_json("report", *flags, cwd=folder)["splits"]
    (result,) = split["results"]
    return result


def with_item(lists, position, item):
    return lists.assign(item=lists["item"].mask(lists.index == position, item))


@pytest.mark.parametrize(
    "change",
    [
        lambda lists: lists,
        lambda lists: lists.sample(frac=1, random_state=0),
        lambda lists: lists.assign(rank=lists["rank"] - 1.0),
        lambda lists: lists.drop(columns="rank"),
        lambda lists: lists.assign(score=-lists["rank"] / 7).drop(columns="rank").sample(frac=1, random_state=0),
        lambda lists: lists.assign(score=lists["rank"]),  # the ranks decide
        lambda lists: lists.set_axis(["User_ID", " Position", "itemId"], axis=1),
        lambda lists: lists.assign(item="'" + lists["item"]),
    ],
)
def test_each_way_to_write_the_lists_gives_the_known_figures(lists, change, tmp_path):
    score(tmp_path, change(lists), "--deterministic", sep=";", decimal=",")
    (outside,) = Workspace(tmp_path).row_folders()
    found = outside.seed(1).load().test
    assert (found["hr@5"], found["mrr@20"], found["ndcg@20"]) == pytest.approx((1, 1 / 3, 1 / math.log2(4)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lists, _: lists[30:], "is missing 1 of the"),
        (lambda lists, _: lists.replace({"user": {lists["user"][0]: "nobody"}}), "'nobody' is no user of demo"),
        (lambda lists, _: with_item(lists, 4, "nothing"), "line 6, column 'item': 'nothing' is no item of demo"),
        (lambda lists, _: with_item(lists, 4, lists["item"][0]), "is repeated in its list"),
        (lambda lists, split: with_item(lists, 4, split.validation["item"][0]), "was seen by this user"),
        (lambda lists, _: lists.drop(range(19, 30)), "has 19 item(s), and the metrics need 20"),
        (lambda lists, _: lists.drop(1), "'3' is out of sequence"),
        (lambda lists, _: lists.rename(columns={"rank": "worth"}), "could be ordered by 'worth', or by the file"),
        (lambda lists, _: lists.set_axis(lists.iloc[0], axis=1)[1:], "is out of order for a score"),
        (lambda lists, _: lists.assign(query=2), "a query that its user does not have"),
    ],
)
def test_faulty_lists_are_refused_before_any_look(lists, split, change, message, tmp_path):
    lists.to_csv(tmp_path / "sound.csv", index=False)
    change(lists, split).to_csv(tmp_path / "faulty.csv", index=False)
    refused = call("score", *DATA, "--name", "R", "--lists", "sound.csv", "faulty.csv", cwd=tmp_path, status=2)
    assert message in refused.stderr
    assert (Workspace(tmp_path).looks(), Workspace(tmp_path).row_folders()) == ([], [])


def test_a_file_of_lists_is_not_overwritten_by_an_output(lists, tmp_path):
    (tmp_path / "lists.csv").symlink_to(tmp_path / "test.csv")
    score(tmp_path, lists)
    assert "--export would replace" in call("prepare", *DATA, "--export", ".", cwd=tmp_path, status=2).stderr


def test_seen_items_can_be_taken_out_or_scored_apart(lists, split, tmp_path):
    seen = with_item(lists, lists.index[::30][0], split.train["item"][0])
    score(tmp_path, seen, "--drop-seen")
    assert row(tmp_path)["test"]["ndcg@20"]["mean"] == pytest.approx(0.5 + (1 / math.log2(3) - 0.5) / len(split.test))
    score(tmp_path, seen, "--keep-seen")
    assert sorted(one["hide_seen"] for one in call_json("report", cwd=tmp_path)["splits"]) == [False, True]


def test_the_latest_lists_stand_and_every_look_counts(lists, tmp_path):
    score(tmp_path, lists)
    score(tmp_path, lists)
    assert row(tmp_path)["looks"] == 1
    score(tmp_path, lists.assign(rank=31 - lists["rank"]))
    result = row(tmp_path, "--metric", "hr@20,hr@30")
    assert (result["looks"], result["outside"], result["trials"]) == (2, True, None)
    assert [figures["mean"] for figures in result["test"].values()] == [0, 1, 0]
    assert "tuning effort is unknown" in (tmp_path / "runs/report/table.tex").read_text()
    assert "its lists have 30 items" in call("report", "--metric", "hr@50", cwd=tmp_path, status=2).stderr


def test_an_own_metric_comes_later_and_follows_its_source(lists, tmp_path):
    score(tmp_path, lists)
    for cutoff in (25, 4):
        (tmp_path / "own.py").write_text(
            f"def share(ranking): return ranking.hits.float().mean(1)\nshare.cutoff = {cutoff}"
        )
        result = row(tmp_path, "--metric", "own.py:share")
        assert (result["test"]["own.py:share"]["mean"], result["looks"]) == (pytest.approx(1 / cutoff), 1)


def ndcg(folder):
    (outside,) = Workspace(folder).row_folders()
    return outside.seed(1).load().test["ndcg@20"]


def scored(lists):
    return lists.assign(score=1 / lists["rank"])


def nested_scores(lists):
    return json.dumps(
        {user: dict(zip(rows["item"], rows["score"], strict=True)) for user, rows in lists.groupby("user")}
    )


OTHER_TOOLS = {
    "elliot.tsv": lambda lists: lists[["user", "item", "score"]].to_csv(sep="\t", header=False, index=False),
    "trec.run": lambda lists: "".join(f"{r.user} Q0 {r.item} 0 {r.score} tool\n" for r in lists[::-1].itertuples()),
    "ranx.json": lambda lists: nested_scores(lists[::-1]),
    "by-user.json": lambda lists: json.dumps(lists.groupby("user")["item"].agg(list).to_dict()),
    "by-user.csv": lambda lists: lists.groupby("user")["item"].agg(list).rename("items").to_csv(),
}


@pytest.mark.parametrize("name", OTHER_TOOLS)
def test_the_files_of_other_tools_give_the_known_figures(lists, name, tmp_path):
    (tmp_path / name).write_text(OTHER_TOOLS[name](scored(lists)))
    call("score", *DATA, "--name", "Rival", "--lists", name, cwd=tmp_path)
    assert ndcg(tmp_path) == pytest.approx(1 / math.log2(4))


def test_the_true_ratings_never_order_a_list(lists, tmp_path):
    table = lists.assign(rating=(lists["rank"] == 3) * 5, estimate=1 / lists["rank"]).drop(columns="rank")
    assert "'estimate', or by 'rating'" in score(tmp_path, table, status=2).stderr
    assert "out of order for a score" in score(tmp_path, table.drop(columns="estimate"), status=2).stderr
    assert "not used: rating" in score(tmp_path, table, "--list-columns", "score=estimate").stderr
    assert ndcg(tmp_path) == pytest.approx(1 / math.log2(4))


def test_collapsed_scores_are_refused(lists, tmp_path):
    for table in (lists.assign(score=0), lists.assign(score=0).drop(columns="rank")):
        assert "have collapsed" in score(tmp_path, table, status=2).stderr


def test_ties_are_drawn_by_the_lot_of_the_harness_s_own_models(lists, tmp_path):
    dataset, table = prepare("demo", scenario="sequential"), lists.assign(score=(lists["rank"] <= 10) * 1)
    users, items = (pd.Index(ids.to_pylist()) for ids in (dataset.ids.users, dataset.ids.items))
    scores = torch.full((len(users), len(items)), -1.0)
    scores[users.get_indexer(table["user"]), items.get_indexer(table["item"])] = torch.tensor(table["score"]).float()
    expected = evaluate(lambda queries: scores[queries.users], final_holdout(dataset, True, CPU)).means["ndcg@20"]
    for number, rows in enumerate([table, table[::-1].drop(columns="rank")]):
        (folder := tmp_path / str(number)).mkdir()
        assert "put in order by lot" in score(folder, rows).stderr
        assert ndcg(folder) == pytest.approx(expected)


def test_under_a_split_by_items_a_list_holds_only_test_items(tmp_path):
    protocol = "{split: items}"
    test = prepare("demo", protocol=protocol).table("test").to_pandas()
    old = prepare("demo", protocol=protocol).table("train")["item"][0].as_py()
    new = test["item"].unique().tolist()
    rows = [(user, item) for user, own in test.groupby("user")["item"] for item in dict.fromkeys([old, *own, *new])]
    pd.DataFrame(rows, columns=["user", "item"]).to_csv(tmp_path / "lists.csv", index=False)
    flags = ["--dataset", "demo", "--protocol", protocol, "--name", "Rival", "--lists", "lists.csv"]
    assert "is not among the test items" in call("score", *flags, cwd=tmp_path, status=2).stderr
    call("score", *flags, "--drop-seen", cwd=tmp_path)
    assert ndcg(tmp_path) == pytest.approx(1)
