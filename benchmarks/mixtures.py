"""The full search of ModelBasedClustering beside R's mclust, which must be installed.

python benchmarks/mixtures.py POINTS.csv
"""

import io
import subprocess
import sys
import time

import pandas as pd

from renal_assets.clustering import ModelBasedClustering

MCLUST = """
suppressMessages(library(mclust)); x <- read.csv(commandArgs(TRUE)[1])
cat(system.time(table <- mclustBIC(x, G = 1:20, verbose = FALSE))[["elapsed"]], "\\n")
write.csv(unclass(table)[, ], na = "")
"""


def main(path: str) -> None:
    output = subprocess.check_output(["Rscript", "-e", MCLUST.strip(), path], text=True)
    seconds, table = output.split("\n", 1)
    theirs, points = pd.read_csv(io.StringIO(table), index_col=0), pd.read_csv(path)
    started = time.perf_counter()
    ours = ModelBasedClustering(20).fit(points).bic_
    elapsed = time.perf_counter() - started
    close = (ours.to_numpy() >= theirs.to_numpy() - 2).sum() / theirs.notna().sum(axis=None).sum()
    print(f"{elapsed:.2f} s against mclust's {float(seconds):.2f}: {elapsed / float(seconds):.2f}")
    print(f"Best BIC {ours.max(axis=None):.2f} against {theirs.max(axis=None):.2f}")
    print(f"No worse by more than 2 in {close:.1%} of mclust's cells")


if __name__ == "__main__":
    main(sys.argv[1])
