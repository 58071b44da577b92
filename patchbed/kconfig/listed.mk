# Print what a folder's Makefile lists under one config, as scripts/Makefile.build would read it.
# The config comes first, on standard input. Nothing is built.
srctree := .
src := $(FOLDER)
obj := $(FOLDER)
include $(firstword $(wildcard $(src)/Kbuild $(src)/Makefile))

# The top Makefile adds lib/ itself.
goals := $(obj-y) $(obj-m) $(lib-y) $(if $(filter .,$(src)),$(core-y) $(drivers-y) $(libs-y) lib/)
parts := $(foreach o,$(filter %.o,$(goals)),$($(o:.o=-y)) $($(o:.o=-m)) $($(o:.o=-objs)))
$(info listed: $(goals) $(parts))
$(info read: $(MAKEFILE_LIST))

.DEFAULT_GOAL := nothing
nothing: ;
