"""Each shipped card reads its publisher's format. The files here are synthetic, written in those formats."""

import gzip
import json
from datetime import UTC, datetime

import pytest

from harness.datasets.cards import catalogue
from recommenders.errors import InputError
from tests.helpers import named_rows, parts, prepare

START = 1_333_476_009
# Item i is every user's (9 - i)-th in time, so only a reader that sorts by time ends on item 0.
GRID = [(user, item, START + (9 - item) * 90_000) for user in range(10) for item in range(10)]


def when(time, form):
    return datetime.fromtimestamp(time, UTC).strftime(form)


def lines(template, rows=GRID):
    return "".join(template(*row) + "\n" for row in rows)


def review(user, item, time):
    record = {
        "reviewerID": str(user),
        "asin": str(item),
        "helpful": [0, 1],
        "reviewText": 'A "good",\tone',
        "overall": 5.0,
    }
    return json.dumps(record | {"unixReviewTime": time, "reviewTime": when(time, "%m %d, %Y")})


def yelp(user, item, time):
    record = {"review_id": "r", "user_id": str(user), "business_id": str(item), "stars": 5.0, "text": "a\nb"}
    return json.dumps(record | {"date": when(time, "%Y-%m-%d %H:%M:%S")})


def foursquare(user, item, time):
    return f'{user}\t{item}\t4bf5\t"Caf\xe9\t40.7\t-74.{item}\t-240\t{when(time, "%a %b %d %H:%M:%S +0000 %Y")}'


def gowalla(user, item, time):
    return f"{user}\t{item}\t37.7,-122.{item}\t{when(time, '%H:%M')}\t{time // 86_400 - START // 86_400}"


REVIEWS = gzip.compress(lines(review).encode())
FILES = {
    "ml-1m": {"ml-1m/ratings.dat": lines("{}::{}::5::{}".format).encode()},
    "ml-100k": {"u.data": lines("{}\t{}\t5\t{}".format).encode()},
    "beauty": {"reviews_Beauty_5.json.gz": REVIEWS},
    "toys": {"reviews_Toys_and_Games_5.json": lines(review).encode()},
    "yelp": {"yelp_academic_dataset_review.json": lines(yelp).encode()},
    "nyc": {"dataset_tsmc2014/dataset_TSMC2014_NYC.txt": lines(foursquare).encode("latin-1")},
    "tky": {"dataset_TSMC2014_TKY.txt": lines(foursquare).encode("latin-1")},
    "gowalla": {
        "train.txt": lines(gowalla, GRID[::2]).encode(),
        "tune.txt": lines(gowalla, GRID[1::4]).encode() + b"1\tLOC_null\tnull,null\t16:49\t40\n",
        "test.txt": lines(gowalla, GRID[3::4]).encode(),
    },
    "video-music": {"reviews_Movies_and_TV_5.json.gz": REVIEWS, "reviews_CDs_and_Vinyl_5.json.gz": REVIEWS},
    "book-video": {"reviews_Books_5.json.gz": REVIEWS, "reviews_Movies_and_TV_5.json.gz": REVIEWS},
    "book-music": {"reviews_Books_5.json.gz": REVIEWS, "reviews_CDs_and_Vinyl_5.json.gz": REVIEWS},
}


@pytest.mark.parametrize("name", FILES)
def test_the_publisher_s_format(name, tmp_path):
    for file, content in FILES[name].items():
        (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name / file).write_bytes(content)
    dataset = prepare(name, data_dir=tmp_path)
    assert sum(map(len, parts(dataset))) == 100
    assert set(dict(named_rows(dataset, dataset.test)).values()) == {"0"}
    assert dataset.test.times.max() - dataset.visible.train.times.min() == 9 * 90_000
    assert all(": not used: " in notice for notice in dataset.provenance.notices)
    if dataset.info.scenario == "poi":
        assert dataset.visible.coordinates[3, 1] in (-74.3, -122.3)


def test_the_downloads_of_each_card_give_the_files_that_it_reads():
    for name, card in catalogue().items():
        assert card.name == name
        assert card.scenarios
        assert card.synthetic or (card.credit and card.terms and (card.downloads or card.manual))
        for downloads in filter(None, [card.downloads, card.fallback_downloads]):
            fetched = [file for item in downloads for file in item.members or [item.url]]
            assert set(card.layouts[0].names) <= {file.split("/")[-1].removesuffix(".zip") for file in fetched}


def test_a_manual_download_says_which_file_goes_where(tmp_path):
    with pytest.raises(InputError, match=f"yelp.com/dataset.*Put yelp_academic_dataset_review.json in {tmp_path}/yelp"):
        prepare("yelp", data_dir=tmp_path)
    (tmp_path / "sports").mkdir()
    with pytest.raises(InputError, match=r"sports must hold trnMat\.pkl"):
        prepare("sports", data_dir=tmp_path)
