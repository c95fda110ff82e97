"""From a CSV of your own to a comparison and a user's top items: python own_csv.py ratings.csv [TRIALS [EPOCHS]]"""

import sys

from harness import api

MODEL = "my_models.py:TasteDiffusion"


def main(file: str, trials: str = "10", epochs: str = "1000") -> None:
    data, stopping = api.prepare(file), api.Stopping(max_epochs=int(epochs))
    print(f"{len(data.train):,} training rows, fingerprint {data.fingerprint}")

    api.tune("ease", file, trials=int(trials), stopping=stopping)
    print(api.tune(MODEL, file, trials=int(trials), space="my_space.yaml", stopping=stopping).trials)
    for result in api.final(dataset=file):
        print(f"{result.model}: test NDCG@20 {result.test['ndcg@20'].mean():.2%}")

    print(api.load(MODEL, file).recommend(data.train["user"].iloc[0], k=5))


if __name__ == "__main__":
    main(*sys.argv[1:])
