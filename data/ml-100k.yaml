format: 1
name: ml-100k
description: MovieLens 100K film ratings
credit: GroupLens; Harper and Konstan (2015)
terms: Research use with acknowledgement. Redistribution and commercial use need permission.
scenarios: [cf, sequential, multimodal]
layouts:
  - files: u.data
    columns: user,item,rating,timestamp
    features:
      text:
        file: u.item
        separator: "|"
        quoted: false
        encoding: latin-1
        header: [item, title, released, on video, address, unknown, Action, Adventure, Animation, Children's, Comedy, Crime,
                 Documentary, Drama, Fantasy, Film-Noir, Horror, Musical, Mystery, Romance, Sci-Fi, Thriller, War, Western]
        columns: [title]
        flags: [Action, Adventure, Animation, Children's, Comedy, Crime, Documentary, Drama, Fantasy, Film-Noir, Horror,
                Musical, Mystery, Romance, Sci-Fi, Thriller, War, Western]
        encoder: tfidf
  - files: ml-100k.inter  # RecBole's copy
    features:
      text: {file: ml-100k.item, quoted: false, columns: [movie_title, release_year, class], encoder: tfidf}
downloads:
  - url: https://files.grouplens.org/datasets/movielens/ml-100k.zip
    members:
      ml-100k/u.data: null
      ml-100k/u.item: null
