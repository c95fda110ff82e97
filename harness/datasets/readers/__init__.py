"""Files as people save them, to checked columns."""
