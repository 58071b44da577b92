# Like Kconfig, silently drop what is unknown, has no prompt or lacks its dependency.
NR == FNR {
	if ($1 == "config")
		name = $2
	else if (($1 == "bool" || $1 == "string") && NF > 1)
		names[++count] = name
	else if ($1 == "depends")
		needs[name] = $3
	else if ($0 == "\tdefault y")
		wanted[name] = "y"
	if (all && $1 ~ /^(bool|tristate)$/ && NF > 1)
		wanted[name] = $1 ~ /bool/ ? "y" : "m"
	next
}
/^# CONFIG_.* is not set/ {
	wanted[substr($2, 8)] = "n"
}
/^CONFIG_/ {
	equals = index($0, "=")
	wanted[substr($0, 8, equals - 8)] = substr($0, equals + 1)
}
END {
	for (i = 1; i <= count; i++) {
		name = names[i]
		if (name in needs && wanted[needs[name]] != "y")
			continue
		if (wanted[name] == "" || wanted[name] == "n")
			print "# CONFIG_" name " is not set"
		else
			print "CONFIG_" name "=" wanted[name]
	}
}
