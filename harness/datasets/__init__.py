"""From raw files to a split, fingerprinted dataset."""
