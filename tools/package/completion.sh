# shellcheck shell=bash
# Bash completion for reprise. It reads the command's own --help, and so knows every option.

# The first words of the list under a heading of the help text on standard input.
_reprise_list() {
    sed -n "/^$1:/,/^\$/s/^  \([^ ]*\).*/\1/p"
}

_reprise() {
    local program=${1/#\~\//$HOME/} current=$2 previous=$3 help words=
    # Bash splits --name=value into three words.
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $current != = ]] || current=
    if ((COMP_CWORD == 1)); then
        words="$("$program" --help 2>/dev/null | _reprise_list commands) --help --version"
    elif help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null); then
        if [[ $previous == -* && $help == *$'\n'"  $previous "[[:upper:]]* ]]; then
            [[ $previous != --device ]] || words="cpu cuda:0 reference"
        elif [[ $current == -* ]]; then
            words="$(_reprise_list options <<<"$help") --help"
        elif ((COMP_CWORD == 2)); then
            words=$(_reprise_list actions <<<"$help")
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

# Where nothing is offered, file names are.
complete -o default -F _reprise reprise
