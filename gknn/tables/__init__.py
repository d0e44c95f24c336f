"""Files in and out: tables, arrays and predictions.

`readers` turns any file into `Table`s of cells. `columns` learns from the training rows how
those cells become numbers, and `dataset` adds the labels.
"""
