"""Writes benchmarks/results.csv into the tables and the picture of docs/results.md: python benchmarks/results.py"""

import re
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from harness.datasets.cards import Card, card_paths
from harness.datasets.published import COLUMNS as METRICS
from harness.declarations import read_declaration
from harness.reporting.drawing import COLOURS
from recommenders.registry import FLOOR, model_title

FILE = Path(__file__).with_name("results.csv")
PAGE = FILE.parents[1] / "docs/results.md"
PICTURE = PAGE.parent / "images/score-and-cost.png"
SPLIT = ["dataset", "scenario", "protocol"]
KEY = [*SPLIT, "model"]
MARK_PIXELS = 4  # the radius of a point in the picture
HEADER = [
    "Model", "Validation", "Recall", "NDCG", "MRR", "HR", "Table 4 Recall / NDCG", "Trials", "Search (s)",
    "One seed (s)", "Looks",
]  # fmt: skip


def read_results() -> pd.DataFrame:
    """Best first, with the paper's Recall and NDCG where the dataset's card has them."""
    rows = pd.read_csv(FILE).sort_values("recall@20", ascending=False)
    rows["paper"] = [published(*key) for key in rows[KEY].itertuples(index=False)]
    return rows


def published(dataset: str, scenario: str, protocol: str, model: str) -> tuple[float, ...] | None:
    paper = read_declaration(card_paths()[dataset], Card).published.get(protocol)
    figures = paper and paper.results.get(scenario, {}).get(model)
    return figures and figures[:2]


def seconds(value: float) -> str:
    return f"{value:.1f}" if value < 10 else f"{value:,.0f}"


def table(rows: pd.DataFrame) -> str:
    lines = [HEADER, ["---"] * len(HEADER)]
    for row in rows.to_dict("records"):
        scores = [f"{row[name]:.2f}" + f" ± {row[f'{name} std']:.2f}" * (row["seeds"] > 1) for name in METRICS]
        paper = " / ".join(f"{figure:.2f}" for figure in row["paper"] or ())
        costs = [str(row["trials"]), seconds(row["search_seconds"]), seconds(row["training_seconds"])]
        lines.append([f"`{row['model']}`", f"{row['validation']:.2f}", *scores, paper, *costs, str(row["looks"])])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def with_tables(page: str, results: pd.DataFrame) -> str:
    """Each split's table follows a comment that names it, such as <!-- ml-1m cf eval4direc -->, and an empty line."""
    for split, rows in results.groupby(SPLIT):
        mark = f"<!-- {' '.join(split)} -->"
        page, found = re.subn(re.escape(mark) + r"\n\n(\|.*\n)*\n?", f"{mark}\n\n{table(rows)}\n", page)
        if not found:
            raise ValueError(f"{PAGE.name} has no place for the table {mark}")
    return page


def write_names(plot: Axes, rows: pd.DataFrame) -> None:
    """Each name goes on the side of its point where it covers the fewest marks and earlier names."""
    marks = [plot.transData.transform(point) for line in plot.lines for point in line.get_xydata()]
    taken = [Bbox([mark, mark]).padded(MARK_PIXELS) for mark in marks]
    ground = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}  # a dotted line may pass behind the name
    for row in rows.to_dict("records"):
        cost, score, deviation = row["training_seconds"], row["recall@20"], row["recall@20 std"]
        style = {"fontsize": "small", "color": COLOURS[not row["diffusion"]], "bbox": ground}
        write = partial(plot.annotate, model_title(row["model"]), textcoords="offset points", **style)
        sides = [
            write((cost, score + deviation), (0, 7), ha="center"),
            write((cost, score), (7, 0), va="center"),
            write((cost, score), (-7, 0), ha="right", va="center"),
            write((cost, score - deviation), (0, -7), ha="center", va="top"),
        ]
        best, *others = sorted(sides, key=lambda name: name.get_window_extent().count_overlaps(taken))
        taken.append(best.get_window_extent())
        for name in others:
            name.remove()


def draw_split(plot: Axes, rows: pd.DataFrame) -> None:
    for row in rows.to_dict("records"):
        cost, score, colour = row["training_seconds"], row["recall@20"], COLOURS[not row["diffusion"]]
        plot.errorbar(cost, score, row["recall@20 std"], fmt="o", color=colour, markersize=5, capsize=2)
        if row["paper"]:
            plot.plot([cost, cost], [score, row["paper"][0]], ":", color=colour, linewidth=1)
            plot.plot(cost, row["paper"][0], "o", color=colour, markerfacecolor="none", markersize=7)
    plot.set(xscale="log", xlabel="seconds to train one seed, on one CPU thread", ylabel="test Recall@20 (%)")
    plot.margins(x=0.1, y=0.1)
    plot.grid(alpha=0.3)


def picture(results: pd.DataFrame) -> Figure:
    """A plot for each split that the paper has figures for. One above another, they stay legible at a page's width."""
    results = results[results["model"] != FLOOR]  # popularity costs next to nothing, and would stretch both axes
    splits = [rows for _, rows in results.groupby(SPLIT) if rows["paper"].notna().any()]
    figure = Figure(figsize=(9, 4.2 * len(splits)), layout="constrained")
    for plot, rows in zip(figure.subplots(len(splits), squeeze=False)[:, 0], splits, strict=True):
        draw_split(plot, rows)
        plot.set_title(rows["label"].iloc[0], fontsize="medium")
    marks = {
        "diffusion model": {"color": COLOURS[0]},
        "baseline": {"color": COLOURS[1]},
        "the same model in Eval4DiRec's Table 4": {"color": "grey", "markerfacecolor": "none"},
    }
    handles = [Line2D([], [], marker="o", linestyle="", **style) for style in marks.values()]
    figure.legend(handles, marks, loc="outside lower center", ncols=len(marks), frameon=False)
    figure.draw_without_rendering()  # which settles where each point lies
    for plot, rows in zip(figure.axes, splits, strict=True):
        write_names(plot, rows)
    return figure


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text("utf-8"), read_results()), "utf-8")
    picture(read_results()).savefig(PICTURE, dpi=120)
