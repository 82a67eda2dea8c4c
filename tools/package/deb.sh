#!/usr/bin/env bash
# deb.sh BUILD FOLDER: packs what `cmake --install BUILD` installs into FOLDER/reprise_*.deb.
set -euo pipefail
shopt -s nullglob
umask 022

build=$1 folder=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/reprise

DESTDIR=$root cmake --install "$build" --prefix /usr --strip >/dev/null
gzip -9n "$root"/usr/share/man/man1/*
library=$(find "$root" -type f -name 'libreprise.so.*')
pc_file=${library%/*}/pkgconfig/reprise.pc
version=$(sed -n 's/^Version: //p' "$pc_file")

mkdir "$root/DEBIAN"
echo "activate-noawait ldconfig" >"$root/DEBIAN/triggers"
echo "libreprise ${version%%.*} reprise (>= $version)" >"$root/DEBIAN/shlibs"

# The library runs without its modules, so what only they link is no dependency. Most users want
# to compile, and few want the other modules.
needs=(-dDepends "$library" "$root/usr/bin/reprise")
for module in "${library%/*}"/reprise/*.so; do
    [[ $module == */llvm.so ]] && needs+=(-dRecommends) || needs+=(-dSuggests)
    needs+=("$module")
done
touch "$work/debian/control"
relations=$(cd "$work" && dpkg-shlibdeps -O -xreprise --warnings=0 "${needs[@]}" |
    sed 's/^shlibs:\([A-Za-z]*\)=/\1: /')

cat >"$root/DEBIAN/control" <<END
Package: reprise
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEBFULLNAME:-Reprise} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f1)
$relations
Section: science
Priority: optional
Description: $(sed -n 's/^Description: //p' "$pc_file")
 The library, its headers and the reprise command. Compiling for a CPU takes
 LLVM, which a client of a server can do without.
END
mkdir -p "$folder"
dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$folder" >&2
