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
