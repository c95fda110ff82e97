"""Cross-domain recommenders, for users who are new to the target domain."""
