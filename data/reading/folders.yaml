# How a folder without a card is read. Each entry is a regular expression for a name in lower case.
format: 1
# A word in the name of a part's file, as in train.csv, trnMat.pkl, test1.txt and shop.part1.inter. A split column takes
# the same words.
parts:
  train: 'train|training|trn'
  validation: 'valid|validation|val|dev|tune'
  test: 'test|testing|tst'
# RecBole's names for the three parts, which count only if all three are there.
numbered_parts: '.*\.part([123])\.inter'
pieces: 'part[-_]\d+.*|part\.\d+\..*'  # of one table, as Spark and Dask write it
main_table: '.*\.inter|(ratings?|interactions?|check-?ins|events)\..*'
features: '(.+?)[-_.]feat(?:ure)?s?'
embeddings: '(.+?)[-_.]emb(?:edding)?s?'  # features if it is a folder of arrays; a file may be a model's own
of_users: '(.*[-_.])?(user|customer)s?([-_.].*)?'  # in place of a modality
not_data: 'readme.*|licen[cs]e.*|[._].*|~\$.*'
