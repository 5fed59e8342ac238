#!/usr/bin/env bash
# A task that notes in a ledger what it has done, for comparison with what taskward says it did.
ledger=ledger/$TASKWARD_RUN
said=0

say() {
    for ((left = $1; left > 0; left--)); do
        said=$((said + 1))
        echo "$TASKWARD_RUN $said" >&$((said % 2 + 1))
        echo "said $said" >>"$ledger"
    done
}

leave() {
    echo "exit $1" >>"$ledger"
    exit "$1"
}

# It has a port and the run's output, and is up before the run is ready.
start_shared_daemon() {
    env -u CHAOS_TASK fixture setsid ./sccache tcp 127.0.0.1:0 &
    while [[ -e /proc/$! && $(<"/proc/$!/comm") != sccache ]]; do sleep 0.005; done
    echo "daemon $!" >>"$ledger"
}

# It outlives its keeper, as a quiet server does.
serve() {
    say 3
    while read -r _; do say 2; done
    exec sleep 120
}

printf 'task %s\npid %s\nkeeper %s\n' "$CHAOS_TASK" $$ $PPID >>"$ledger"
case $1 in
plain) serve ;;
tree)
    sleep 120 &
    (fixture setsid sleep 120 &)
    start_shared_daemon
    serve
    ;;
slow-to-stop)
    trap 'sleep 0.1; leave 9' TERM
    serve
    ;;
deaf)
    trap '' TERM
    serve
    ;;
listener)
    fixture http "127.0.0.1:$PORT" &
    serve
    ;;
job)
    # A service that exits with 0 and leaves a child has daemonised, and has no exit code yet.
    if (($4)); then sleep 120 & fi
    sleep "$2"
    say "$3"
    leave "$4"
    ;;
esac
