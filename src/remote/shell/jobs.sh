# shellcheck shell=sh
# Jobs on a host that has a POSIX shell and no taskward. This text is sent, never installed.
#
# Each run has a folder:
#   facts          lines of "key value", only ever appended
#   out.N, err.N   its output, in segments that are named after their first offset
#   at.N           for each piece of err.N, where both streams then ended
#   swept          what the last stop came to
# Offsets count from $origin, so that all have one length and sort as text.

root=${TASKWARD_HOME:-$HOME/.local/state/taskward}/shell
origin=1000000000000000
boot=
{ read -r boot </proc/sys/kernel/random/boot_id; } 2>/dev/null

# Begins the next field of the reply.
field() {
    # shellcheck disable=SC2154 # The session's first line sets it.
    printf '%s:%s' "$mark" "${1-}"
}

note() {
    printf '%s\n' "$*" >>"$job/facts"
}

nap() {
    sleep 0.05 || sleep 1
}

# Enters $1 and from there $2, and prints each directory with its project.
locate() (
    unset CDPATH
    for step in "$1" "$2"; do
        cd -P -- "$step" || return
        field "$PWD"
        top=$PWD
        while [ -n "$top" ] && [ ! -f "$top/tasks.toml" ] && [ ! -e "$top/.git" ]; do
            top=${top%/*}
        done
        field "${top:-$PWD}"
    done
)

# Sets $identity to what tells the process $1 from any other with its pid, or to nothing.
identify() {
    identity=
    if [ ! -r /proc/self/stat ]; then
        identity=$(ps -o lstart= -p "$1" | tr -d ' ')
    elif read -r stat <"/proc/$1/stat"; then
        # shellcheck disable=SC2086 # Numbers and one letter, to be split.
        set -- ${stat##*) }
        [ "$1" = Z ] || identity=$boot.${20}
    fi
}

# Whether the process that a fact gives as "pid identity" lives.
lives() {
    [ -n "$1" ] && identify "${1% *}" && [ -n "$identity" ] && [ "$identity" = "${1#* }" ]
}

load() {
    runner='' leader='' token='' as_root='' halt='' status='' ended=''
    while read -r key value; do
        case $key in
        runner) runner=$value ;;
        leader) leader=$value ;;
        token) token=$value ;;
        sudo) as_root=$value ;;
        halt) halt=$value ;;
        exit) status=$value ;;
        ended) ended=$value ;;
        esac
    done <"$job/facts"
}

is_alive() {
    load && [ -z "$ended" ] && { lives "$runner" || lives "$leader"; }
}

# Prints the time, and the runs that match $1. Facts come last, so that an end is no loss.
show() {
    field "$(date +%s)"
    for job in "$root"/$1; do
        [ -s "$job/facts" ] || continue
        field "${job##*/}"
        if is_alive; then field alive; else field; fi
        field
        while IFS= read -r line; do printf '%s\n' "$line"; done <"$job/facts"
    done
}

# Prints the output of the run $1 from the offsets $2 (out) and $3 (err) on.
output() {
    job=$root/$1
    field
    cat "$job"/at.* | awk -v from="$3" '$1 + 0 > from + 0'
    for file in "$job"/err.* "$job"/out.*; do
        [ -f "$file" ] || continue
        case ${file##*/} in out.*) from=$2 ;; *) from=$3 ;; esac
        skip=$((from > ${file##*.} ? from - ${file##*.} : 0))
        field "${file##*/}"
        field "$skip"
        field
        tail -c "+$((skip + 1))" "$file"
    done
}

# Prints "pid parent group" for every process.
processes() {
    if [ -r /proc/self/stat ]; then
        cat /proc/[0-9]*/stat | awk '{ pid = $1; sub(/.*\) /, "") } $1 != "Z" { print pid, $2, $3 }'
    else
        ps -A -o pid= -o ppid= -o pgid= -o stat= | awk '$4 !~ /^Z/ { print $1, $2, $3 }'
    fi
}

# Prints the run's pids: its group, all that carry its token, those in $1, and their descendants.
members() {
    group='' seeds=$1
    if lives "$leader"; then
        group=${leader% *} seeds="$seeds ${leader% *}"
    elif [ -n "$leader" ] && [ -z "$identity" ] && lives "$runner"; then
        # Long after the run, an empty group's number may be somebody else's.
        group=${leader% *}
    fi
    marked=$(grep -l "TASKWARD_JOB=${token:-none}" /proc/[0-9]*/environ | tr -c '0-9' ' ')
    processes | awk -v group="$group" -v seeds="$seeds $marked" '
        BEGIN { for (n = split(seeds, list); n; n--) ours[list[n]] = 1 }
        { parent[$1] = $2; if ($3 == group) ours[$1] = 1 }
        END {
            do {
                grew = 0
                for (pid in parent) if (!(pid in ours) && (parent[pid] in ours)) ours[pid] = grew = 1
            } while (grew)
            for (pid in parent) if (pid in ours) printf "%s ", pid
        }'
}

# shellcheck disable=SC2016,SC2086 # The pids are to be split, and root's shell expands the rest.
send() {
    kill -s "$1" $found || [ -z "$as_root" ] || sudo -n -- sh -c 'kill -s "$0" "$@"' "$1" $found
}

# Ends the run's processes: signal $1, then KILL after 5 s. Leaves in $found those that outlast it.
sweep() {
    forced='' found=$(members '') began=$(date +%s)
    [ -n "$found" ] || return 0
    send "$1"
    send CONT
    [ "$1" != KILL ] || forced=yes
    while found=$(members "$found") && [ -n "$found" ]; do
        waited=$(($(date +%s) - began))
        [ "$waited" -le 10 ] || return 0
        if [ "$waited" -gt 5 ] || [ -n "$forced" ]; then
            forced=yes
            send KILL
        fi
        nap
    done
}

# Begins to stop the run $1 with signal $2. Prints whether anything ran, and who is stopping it.
# That happens in the background, since other callers share this shell.
stop() {
    job=$root/$1 was=''
    if is_alive; then
        was=alive
        [ -n "$status$halt" ] || note halt stopped
    fi
    [ -z "$(members '')" ] || was=alive
    (
        sweep "$2"
        tries=0
        while [ -z "$found" ] && is_alive && [ $((tries += 1)) -le 200 ]; do nap; done
        echo "$forced:$found" >"$job/swept"
    ) >/dev/null &
    identify $!
    field "$was"
    field "$! $identity"
}

# Once the process $2 is done with the run $1, prints whether that took KILL, and what is left.
stopped() {
    job=$root/$1 forced='' found=''
    ! lives "$2" || return
    # A full disk leaves that file empty.
    IFS=: read -r forced found <"$job/swept" || { load && found=$(members ''); }
    if [ -z "$found" ] && is_alive; then found=${leader% *}; fi
    field "$forced"
    field "$found"
}

remove() {
    for name; do rm -rf "${root:?}/$name"; done
}

# Copies standard input to segments of the stream $1, $2 reads at a time, and keeps the last four.
# shellcheck disable=SC2154 # The script that calls `keep` sets the sizes.
pump() {
    stream=$1 reads=$2 start=$origin end=$origin extra=0
    while :; do
        if ! dd bs="$block" count="$reads" >>"$job/$stream.$start"; then
            # A full disk costs output, and must not cost the job.
            [ "$(dd bs="$block" count=1 | wc -c)" -gt 0 ] || break
            continue
        fi
        if [ "$stream" = err ]; then
            for file in "$job"/out.*; do :; done
            size=$(wc -c <"$file")
            other=$((${file##*.} + ${size:-0}))
        fi
        size=$(wc -c <"$job/$stream.$start")
        [ $((start + ${size:-0})) -gt "$end" ] || break
        end=$((start + size))
        if [ "$stream" = err ]; then
            echo "$end $other" >>"$job/at.$start"
            extra=$((extra + 34))
        fi
        [ $((size + extra)) -ge "$segment" ] || continue
        start=$end extra=0
        set -- "$job/$stream".*
        [ $# -lt 4 ] || rm -f "$1"
        set -- "$job"/at.*
        [ $# -lt 4 ] || [ "$stream" = out ] || rm -f "$1"
    done
    rm -f "$job/pipe-$stream"
}

# Runs `sh` on standard input as the leader of a new group, where the host has a way.
lead() {
    if command -v setsid >/dev/null; then setsid sh; else (set -m; sh; exit $?); fi
}

# The job's own shell calls this just before it becomes the command.
enlist() {
    identify $$
    note leader "$$ $identity"
    exec >"$job/pipe-out" 2>"$job/pipe-err"
}

# The runner: runs the script $1, for $2 seconds at most, and records its end.
# shellcheck disable=SC2154
keep() {
    cd / || return
    identify $$
    note runner "$$ $identity"
    : >"$job/out.$origin"
    mkfifo "$job/pipe-out" "$job/pipe-err" || return
    pump out "$batch" <"$job/pipe-out" &
    pump err 1 <"$job/pipe-err" &
    if [ -n "$2" ]; then
        (
            trap 'kill "$!"; exit' TERM
            sleep "$2" &
            wait "$!" && is_alive && [ -z "$status$halt" ] && note halt timed_out && sweep TERM
        ) &
        timer=$!
    fi
    printf '%s\n' "$1" | lead
    note exit $?
    load
    [ -z "$2" ] || [ -n "$halt" ] || kill "$timer"
    # The last stage of a pipeline may still be writing, and one that is being stopped has its time.
    tries=0 patience=2
    [ -z "$halt" ] || patience=100
    while [ -n "$(members '')" ] && [ $((tries += 1)) -le "$patience" ]; do nap; done
    sweep TERM
    # A process that escaped may hold a pipe for ever.
    tries=0
    while { [ -p "$job/pipe-out" ] || [ -p "$job/pipe-err" ]; } && [ $((tries += 1)) -le 40 ]; do nap; done
    note ended "$(date +%s)"
}

# Claims the run $1 with the facts $2, and starts the runner's script $3. Prints how that went.
start() {
    job=$root/$1
    (umask 077 && mkdir -p "$job") || return
    facts="started $(date +%s)
$2"
    if ! (set -C && printf '%s\n' "$facts" >"$job/facts"); then
        [ ! -s "$job/facts" ] || field taken
        return
    fi
    if command -v setsid >/dev/null; then
        # The second leads a group already, and so forks. `&` would have the job ignore SIGINT.
        printf '%s\n' "$3" | setsid setsid sh >/dev/null 2>&1
    else
        printf '%s\n' "$3" | nohup sh >/dev/null 2>&1 &
    fi
    tries=0
    while load && [ -z "$leader" ] && [ $((tries += 1)) -le 100 ]; do
        echo
        sleep 0.01 || sleep 1
    done
    field started
}
