format: 1
name: ml-1m_clean
description: MovieLens 1M as DiffRec's authors filtered and split it. In time, its validation rows follow its test rows.
credit: Wang et al. (2023), from GroupLens's data
terms: Those of MovieLens apply.
scenarios: [cf]
layouts:
  - train: train_list.npy
    validation: valid_list.npy
    test: test_list.npy
manual: >-
  Unpack datasets/ml-1m_clean.rar from https://github.com/YiyanXu/DiffRec at commit d35a6c63c14c
  (SHA-256 407d6f1deac6e373c3a7157ce9cf974fcd42f43967d7f0cfaa25b01bc2521050).
published:
  standard:
    where: DiffRec's release
    users: 5949
    items: 2810
    interactions: 571531
