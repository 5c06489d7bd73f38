#!/bin/sh
# One copy of the service instance $2. It holds a lock for as long as it lives, and reports other copies that hold theirs.
set -eu
echo "$CONTAINER_ID" >>"$1/launches"
mkdir -p "$1/$2"
cd "$1/$2"
exec 9>"$CONTAINER_ID"
flock 9
for other in *; do
    if [ "$other" != "$CONTAINER_ID" ]; then
        flock --shared --nonblock --conflict-exit-code 99 "$other" true ||
            if [ $? = 99 ]; then echo "$2 $CONTAINER_ID $other" >>"$1/overlaps"; fi
    fi
done
exec sleep 86400
