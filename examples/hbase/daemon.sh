#!/usr/bin/env bash
# Starts a Java server in the background and returns, as HBase's hbase-daemon.sh does, or stops it.
set -euo pipefail

action=$1
shift
case $action in
    start)
        nohup "${JAVA_HOME:+$JAVA_HOME/bin/}java" "-Xmx$HBASE_HEAP" -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
            --add-opens=java.base/java.lang=ALL-UNNAMED --add-opens=java.base/java.nio=ALL-UNNAMED \
            -cp "conf:$HBASE_JARS/*" "$@" </dev/null &
        echo $! >daemon.pid
        disown
        ;;
    stop)
        pid=$(cat daemon.pid)
        kill "$pid"
        while kill -0 "$pid" 2>/dev/null; do sleep 0.1; done
        ;;
esac
