#!/bin/sh
# Waits for standard input to close, then ends the processes whose environment names a path in the folder $1,
# and removes that folder unless $2 is "keep".
read -r _
for _ in $(seq 100); do
    marked=$(grep -lsF -- "$1/" /proc/[0-9]*/environ | cut -d/ -f3)
    [ -z "$marked" ] && break
    echo "$marked" | xargs kill -KILL
    sleep 0.05
done
if [ "$2" != keep ]; then
    chmod -R u+rwX "$1"
    rm -rf "$1"
fi
