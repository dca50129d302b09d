"""Sums numbers by their remainder, through a shuffle. It and the test wait on each other's files in a folder."""

import os
import sys
import time
from collections.abc import Iterable
from operator import add
from pathlib import Path

from pyspark import SparkContext

FOLDER = Path(sys.argv[1])

Pairs = Iterable[tuple[int, int]]


def wait_for(name: str) -> None:
    while not (FOLDER / name).exists():
        time.sleep(0.05)


def note(what: str) -> None:
    with open(FOLDER / what, "a") as log:
        print(os.environ.get("CONTAINER_ID", "driver"), file=log)


def pair(numbers: Iterable[int]) -> Pairs:
    note("maps")
    return ((number % 3, number) for number in numbers)


def hold(sums: Pairs) -> Pairs:
    note("reduces")
    wait_for("finish")
    return sums


with SparkContext() as spark:
    totals = spark.parallelize(range(1000), 4).mapPartitions(pair).reduceByKey(add, 2)
    totals.count()
    note("shuffled")
    wait_for("reduce")
    (FOLDER / "answer").write_text(str(sorted(totals.mapPartitions(hold).collect())))
