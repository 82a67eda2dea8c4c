# Turns the texts of --help, and then docs/cli.md, into roff.

function escaped(text) {
    gsub(/\\/, "&e", text)
    gsub(/-/, "\\-", text)
    return "\\&" text
}

function plain(markdown) {
    gsub(/\]\([^)]*\)|[][`]/, "", markdown)
    return escaped(markdown)
}

function item(name, argument, meaning) {
    print ".TP\n\\fB" escaped(name) "\\fR" (argument == "" ? "" : " \\fI" escaped(argument) "\\fR")
    print meaning
}

BEGIN {
    print ".TH REPRISE 1 \"\" \"" release "\" \"User Commands\"\n.nh\n.ad l"
    print ".SH NAME\nreprise \\- compile recorded tensor graphs and replay them"
}

NR != FNR {
    if (/^## /) {
        in_environment = $2 == "Environment"
        if (in_environment) print ".SH ENVIRONMENT"
    } else if (in_environment && /^\| `/) {
        split($0, cell, / *\| */)
        gsub(/`/, "", cell[2])
        item(cell[2], "", plain(cell[3] (cell[4] == "" ? "" : " Default: " cell[4] ".")))
    }
    next
}

/^usage: / {
    print NR == 1 ? ".SH SYNOPSIS" : ".SH REPRISE " toupper($3)
    print ".B " escaped(substr($0, 8))
    if (NR == 1) print ".SH DESCRIPTION"
    list = ""
    next
}

/^[a-z]+:$/ { list = $0; next }

/^$/ { list = ""; paragraph = NR > 2; next }

list == "example:" { print ".PP\nExample:\n.RS\n" escaped(substr($0, 3)) "\n.RE"; next }

# "  NAME ARGUMENT  meaning", in which only an argument follows its name after a single space.
list != "" {
    name = $1
    argument = list != "commands:" && /^  [^ ]+ [A-Z]/ ? $2 : ""
    sub(argument == "" ? "^ *[^ ]+ +" : "^ *[^ ]+ [^ ]+ +", "")
    item(name, argument, escaped($0))
    next
}

{
    print (paragraph ? ".PP\n" : "") escaped($0)
    paragraph = 0
}

END {
    print ".SH EXIT STATUS\n0, 1 for a failure, or 2 for wrong usage."
    print ".SH SEE ALSO\nThe manual, in \\fIshare/doc/reprise\\fR under the prefix of the installation."
}
