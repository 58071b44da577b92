# The goal FILE.alone compiles a file that no program's Makefile compiles on this host.
directories = $(*D) $(*D)/include scripts/include tools/include tools/lib

%.alone:
	gcc -fsyntax-only -D_GNU_SOURCE $(addprefix -I,$(directories)) -x c $*
