format: 1
name: tiktok
description: TikTok short videos with image, text and audio features, in DiffMM's split
credit: TikTok, as prepared by Jiang et al. (2024)
terms: No licence is stated.
scenarios: [multimodal, cf]
protocol: eval4direc
layouts:
  - train: trnMat.pkl
    validation: valMat.pkl
    test: tstMat.pkl
    features:
      image: image_feat.npy
      text: text_feat.npy
      audio: audio_feat.npy
downloads:
  - url: https://raw.githubusercontent.com/HKUDS/DiffMM/fae20e642aeeaad4284be6f7fb3432ebb551da8e/Datasets/tiktok/trnMat.pkl
    sha256: 1efbc49d1a7ce5268f01e3e0c558df1f8f8644628c76aa6536be4ec61d256916
  - url: https://raw.githubusercontent.com/HKUDS/DiffMM/fae20e642aeeaad4284be6f7fb3432ebb551da8e/Datasets/tiktok/valMat.pkl
    sha256: b6971ed696613d565613dd74b101c45b2aa002b66e8ba99cad03abf04db2397b
  - url: https://raw.githubusercontent.com/HKUDS/DiffMM/fae20e642aeeaad4284be6f7fb3432ebb551da8e/Datasets/tiktok/tstMat.pkl
    sha256: e83a93787d88728572dbdd5b131bae01a90e17c340820e7b8f0a7c27e69d6f9e
  - url: https://raw.githubusercontent.com/HKUDS/DiffMM/fae20e642aeeaad4284be6f7fb3432ebb551da8e/Datasets/tiktok/image_feat.npy
    sha256: f6c1ec1726ed2aa80315411199ab2143bee6333821bf58c5f00bd3f5b462efc2
  - url: https://raw.githubusercontent.com/HKUDS/DiffMM/fae20e642aeeaad4284be6f7fb3432ebb551da8e/Datasets/tiktok/audio_feat.npy
    sha256: d45a44a9d462f578802de914c2feea5cfd45742b2922775a085b9bdc1beba26f
  - url: https://raw.githubusercontent.com/HKUDS/DiffMM/fae20e642aeeaad4284be6f7fb3432ebb551da8e/Datasets/tiktok/text_feat.npy
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 9319
    items: 6710
    interactions: 59541
    note: The released files have 9,308 users, and the paper counts their training rows alone.
    as_read: {users: 9308, items: 6710, interactions: 68722}
    results:  # Table 4: Recall, NDCG, MRR and HR at 20, in percent
      multimodal:
        bm3: [7.31, 2.97, 2.01, 7.31]
        mcdrec: [7.47, 3.29, 2.12, 7.47]
        diffmm: [10.99, 4.72, 3.01, 10.99]
        ccdrec: [9.41, 3.77, 2.25, 9.41]
