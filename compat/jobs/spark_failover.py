"""Runs the example job, waits for a file, and runs it again on an executor that it gets only then."""

from __future__ import annotations

import sys
import time
from pathlib import Path

import primes
from pyspark import SparkContext


def main() -> None:
    with SparkContext() as spark:
        print("before", sum(primes.count_by_last_digit(spark).values()), flush=True)
        while not Path(sys.argv[1]).exists():
            time.sleep(0.1)
        # PySpark has no calls of its own for executors.
        inner = spark._jsc.sc()
        first = inner.getExecutorIds().head()
        inner.killAndReplaceExecutor(first)
        while inner.getExecutorIds().contains(first):
            time.sleep(0.1)
        print("after", sum(primes.count_by_last_digit(spark).values()))


if __name__ == "__main__":
    main()
