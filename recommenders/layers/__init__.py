"""Networks, graph products and losses that several models use."""
