format: 1
name: baby
description: Amazon Baby with image and text features, in DiffMM's split
credit: McAuley et al. (2015); He and McAuley (2016); split by Jiang et al. (2024)
terms: The publishers ask to be cited.
scenarios: [multimodal, cf]
protocol: eval4direc
layouts:
  - train: trnMat.pkl
    validation: valMat.pkl
    test: tstMat.pkl
    features:
      image: image_feat.npy
      text: text_feat.npy
downloads:
  - url: https://raw.githubusercontent.com/HKUDS/DiffMM/fae20e642aeeaad4284be6f7fb3432ebb551da8e/Datasets/baby/trnMat.pkl
    sha256: 4f89877511ce79f65e3e9376128f5c85fe4edf8d293706b94647f4b354a79d77
  - url: https://raw.githubusercontent.com/HKUDS/DiffMM/fae20e642aeeaad4284be6f7fb3432ebb551da8e/Datasets/baby/valMat.pkl
    sha256: 71d426a111aec233f7442c478a8d21e182b87c9c2d5efe2ef1558fe0b1e929d2
  - url: https://raw.githubusercontent.com/HKUDS/DiffMM/fae20e642aeeaad4284be6f7fb3432ebb551da8e/Datasets/baby/tstMat.pkl
    sha256: 98b2f7faf5c275e55ab63087cb52056f102d47b0a2db7b43a34836d737360b35
  - url: https://raw.githubusercontent.com/HKUDS/DiffMM/fae20e642aeeaad4284be6f7fb3432ebb551da8e/Datasets/baby/image_feat.npy.zip
  - url: https://raw.githubusercontent.com/HKUDS/DiffMM/fae20e642aeeaad4284be6f7fb3432ebb551da8e/Datasets/baby/text_feat.npy
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 19445
    items: 7050
    interactions: 139110
    note: The paper counts training and test rows, without validation.
    as_read: {users: 19445, items: 7050, interactions: 160792}
    results:  # Table 4: Recall, NDCG, MRR and HR at 20, in percent
      multimodal:
        bm3: [6.22, 2.65, 1.54, 6.46]
        mcdrec: [6.41, 2.63, 1.64, 6.41]
        diffmm: [9.14, 3.81, 2.41, 9.51]
        ccdrec: [9.22, 3.93, 2.53, 9.59]
