"""Runs the example job, and prints what the tests check: its answer, its arguments and its executors."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path

import primes
from pyspark import SparkContext


def main() -> None:
    with SparkContext() as spark:
        print("answer", json.dumps(primes.count_by_last_digit(spark)))
        print("arguments", json.dumps(sys.argv[1:]), flush=True)
        # A test that watches the executors go away names a file to wait for.
        release = spark.getConf().get("spark.checks.release", "")
        while release and not Path(release).exists():
            time.sleep(0.1)


if __name__ == "__main__":
    main()
