"""`gknn fit`: train on every row, and save the model."""

from argparse import Namespace

import numpy as np

from gknn.cli import files, training
from gknn.model.state import pack
from gknn.tables.dataset import prepare


def run(args: Namespace) -> None:
    files.check_output(args.output, args.data, args.labels)
    data = prepare(*files.read_data(args))
    k = training.choose_k(args, data)
    contents = training.contents(args, data, k)
    contents.columns, contents.arrays["file_rows"] = data.columns, data.train.row_numbers
    if data.classes is not None:
        contents.arrays["classes_0"] = np.array(data.classes)  # it was fitted on their positions
    if data.columns.named:
        contents.arrays |= pack("feature_names", np.array(data.columns.encoded_names, object))
    contents.write(args.output)
    report = files.describe(data)
    training.describe(report, args, data, k)
    report.add("Saved", args.output, model=args.output)
    report.show(args.json)
