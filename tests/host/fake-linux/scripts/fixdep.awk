# Like kbuild's fixdep, turn the compiler's list of dependencies into a .cmd file.
BEGIN {
	print "savedcmd_" target " := " command "\n"
}
{
	for (i = 1; i <= NF; i++)
		if ($i != "\\" && $i !~ /:$/)
			print(seen++ ? "  " $i " \\" : "source_" target " := " $i "\n\ndeps_" target " := \\")
}
