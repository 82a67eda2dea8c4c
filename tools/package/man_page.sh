#!/usr/bin/env bash
# man_page.sh REPRISE CLI.MD OUTPUT: writes the man page from all that the command says under
# --help, and from the manual's table of environment variables.
set -euo pipefail

reprise=$1 manual=$2 output=$3
overview=$("$reprise" --help)
{
    echo "$overview"
    sed -n '/^commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p' <<<"$overview" | while read -r command; do
        "$reprise" "$command" --help
    done
} | awk -v release="$("$reprise" --version)" -f "${BASH_SOURCE[0]%.sh}.awk" - "$manual" >"$output.new"
mv "$output.new" "$output"
