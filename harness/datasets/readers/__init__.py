"""Reads users' files in four steps.

1. Propose a layout from the tables of names: ``names``, ``columns`` and ``headers``, and datasets/folders.py.
2. Load each container as text cells: ``delimited``, ``structured`` and ``spreadsheets``, chosen by ``tables``.
3. Reshape the cells to one row for each event: ``forms``.
4. Check that nothing looks misread, and never repair it: ``checks``.

``events`` then turns the cells into ids, numbers and times. A matrix needs only ``pickles`` or ``containers``.
"""
