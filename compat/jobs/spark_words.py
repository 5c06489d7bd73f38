"""Counts the words under the first argument into the second, and prints how many differ."""

from __future__ import annotations

import sys
from operator import add

from pyspark import SparkContext


def main() -> None:
    with SparkContext() as spark:
        words = spark.textFile(sys.argv[1]).flatMap(str.split)
        counts = words.map(lambda word: (word, 1)).reduceByKey(add, numPartitions=2)
        counts.map(lambda pair: f"{pair[0]}\t{pair[1]}").saveAsTextFile(sys.argv[2])
        print(counts.count(), "different words")


if __name__ == "__main__":
    main()
