format: 1
name: sports
description: Amazon Sports with image and text features, in DiffMM's split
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
manual: Unpack the archive that DiffMM's authors keep at https://drive.google.com/file/d/1PR_IK5-xMwSso2JPHZ93k3eMQ0_s9JDx/view.
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 35598
    items: 18357
    interactions: 256308
    note: The paper counts training and test rows, without validation.
    as_read: {users: 35598, items: 18357, interactions: 296337}
    results:  # Table 4: Recall, NDCG, MRR and HR at 20, in percent
      multimodal:
        bm3: [4.48, 1.95, 1.28, 4.98]
        mcdrec: [4.92, 2.07, 1.39, 5.23]
        diffmm: [9.02, 4.03, 2.69, 9.47]
        ccdrec: [9.49, 4.14, 2.77, 9.93]
