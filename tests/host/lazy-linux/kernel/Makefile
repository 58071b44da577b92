obj-y := main.o blob.o
ccflags-y := -DFLAG=1000

$(O)/kernel/table.h:
	@mkdir -p $(@D)
	@sh scripts/step.sh $@
	@sed 's/.*/#define TABLE & + 2000/' kernel/table.txt > $@
