# Usage: if-changed.sh OBJECT COMMAND...
object=$1 record=${1%/*}/.${1##*/}
shift

is_current() {
	[ -f "$object" ] && grep -qsxF -- "savedcmd_$object := $*" "$record.cmd" || return
	for input in $(sed -n 's/^source_.* := //p; s/^  \(.*\) \\$/\1/p' "$record.cmd"); do
		[ -e "$input" ] && [ ! "$input" -nt "$object" ] || return
	done
}

is_current "$@" && exit
echo "  CC      $object"
sh ../scripts/step.sh "$object"
"$@" && awk -v target="$object" -v command="$*" -f ../scripts/fixdep.awk "$record.d" > "$record.cmd"
