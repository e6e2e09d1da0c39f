"""Train on a CSV file with no options, and write the report. Usage: python examples/report.py [FOLDER]

The data are the breast-cancer measurements that come with scikit-learn (Wolberg, Street and Mangasarian).
"""

import csv
import sys
from pathlib import Path

from sklearn.datasets import load_breast_cancer

from dnn.cli import main

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo")
folder.mkdir(parents=True, exist_ok=True)
data, table = load_breast_cancer(), folder / "tumours.csv"
with table.open("w", newline="") as file:
    rows = ([*row, data.target_names[label]] for row, label in zip(data.data, data.target, strict=True))
    csv.writer(file).writerows([[*data.feature_names, "diagnosis"], *rows])

command = ["train", str(table), "--target", "diagnosis", "--force"]
command += ["-o", str(folder / "tumours.safetensors"), "--report", str(folder / "report.html")]
print("$ dnn", *command)
sys.exit(main(command))
