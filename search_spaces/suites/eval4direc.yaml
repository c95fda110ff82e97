format: 1
description: Table 4 of Eval4DiRec, with the strong baselines that it leaves out.
protocol: eval4direc
groups:
  - scenario: cf
    datasets: [yelp, beauty, ml-1m]
    models: [popularity, itemknn, rp3beta, ease, ials, multivae, bpr-mf, lightgcn, codigem, diffrec, cf-diff, ddrm]
  - scenario: sequential
    datasets: [yelp, beauty, ml-1m]
    models: [popularity, itemknn, ease, sasrec, bert4rec, stosa, diffurec, diffuasr, t-diffrec, cadirec, cddrec]
  - scenario: multimodal
    datasets: [tiktok, baby, sports]
    models: [popularity, rp3beta, ease, lightgcn, bm3, mcdrec, diffmm, ccdrec]
  - scenario: poi
    datasets: [tky, nyc, gowalla]
    models: [popularity, visit-count, stan, diff-poi]
  - scenario: cross-domain
    datasets: [video-music, book-video, book-music]
    models: [popularity, emcdr, ptupcdr, diffcdr]
