"""Counts the primes below 100,000 by their last digit, with a shuffle between two executors."""

from __future__ import annotations

from math import isqrt
from operator import add

from pyspark import SparkContext


def is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, isqrt(number) + 1))


def count_by_last_digit(spark: SparkContext) -> dict[int, int]:
    primes = spark.parallelize(range(2, 100_000), numSlices=4).filter(is_prime)
    return dict(sorted(primes.map(lambda prime: (prime % 10, 1)).reduceByKey(add, numPartitions=2).collect()))


def main() -> None:
    with SparkContext(appName="primes") as spark:
        counts = count_by_last_digit(spark)
        print(f"{spark.applicationId} found {sum(counts.values())} primes. By last digit: {counts}")


if __name__ == "__main__":
    main()
