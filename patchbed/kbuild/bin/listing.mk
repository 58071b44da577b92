# Through $MAKEFILES, every make reads this first. When it has read all its other Makefiles, it tries
# to make the file that is missing here, and so adds their names to the file $PATCHBED_LISTING.
-include patchbed-absent.mk

patchbed-absent.mk:
	$(file >>$(PATCHBED_LISTING),$(abspath $(filter-out %.cmd,$(MAKEFILE_LIST))))
