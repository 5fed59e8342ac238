# shellcheck shell=bash
# Bash breaks a word at a colon, as in web:dev, and replaces only what follows it.
_taskward() {
    local line=${COMP_LINE:0:COMP_POINT}
    local word=${line##* }
    if [[ $word != *[^\\]:* ]]; then
        _clap_complete_taskward "$@"
        return
    fi
    local COMP_WORDS COMP_CWORD before=${word%:*}:
    read -ra COMP_WORDS <<<"$line"
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _clap_complete_taskward "$1" "$word"
    COMPREPLY=("${COMPREPLY[@]#"${before//:/\\:}"}")
}
eval "$(complete -p taskward | sed s/_clap_complete_taskward/_taskward/)"
