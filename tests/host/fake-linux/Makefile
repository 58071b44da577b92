# A stand-in for kbuild, with just the targets and habits that patchbed relies on.
VERSION = 6
PATCHLEVEL = 12

ifneq ($(wildcard .config include/config),)
$(error The source tree is not clean)
endif

allnoconfig alldefconfig:
	@awk -f scripts/conf.awk Kconfig $(KCONFIG_ALLCONFIG) > $(KCONFIG_CONFIG)

allmodconfig:
	@awk -v all=1 -f scripts/conf.awk Kconfig $(KCONFIG_ALLCONFIG) > $(KCONFIG_CONFIG)

olddefconfig:
	@awk -f scripts/conf.awk Kconfig $(KCONFIG_CONFIG) > $(O)/new && mv $(O)/new $(KCONFIG_CONFIG)

# A test can add objects in a kernel/Makefile of its own.
obj-y := main.o
-include $(O)/.config kernel/Makefile
real-obj-y = $(addprefix $(O)/kernel/,$(obj-y))
options = $(foreach name,$(sort $(filter CONFIG_%,$(.VARIABLES))),$(if $(filter y,$($(name))),-D$(name)))
compile = $(CC) $(if $(W),-Wall) $(options) $(filter -D%,$(KCFLAGS)) $(CFLAGS_KERNEL) -MMD -MF kernel/.$*.o.d -c ../$< -o $@

define object
@echo '  CC      kernel/$*.o'
@mkdir -p $(@D)
@cd $(O) && $(compile)
@awk -v target=kernel/$*.o -v command='$(compile)' -f scripts/fixdep.awk $(@D)/.$*.o.d > $(@D)/.$*.o.cmd
endef

$(O)/kernel/%.o: kernel/%.c kernel/answer.h $(wildcard kernel/*.h) $(O)/.config
	$(object)

$(O)/kernel/%.o: kernel/%.S $(wildcard kernel/*.h) $(O)/.config
	$(object)

%.o: %.c
%.o: %.S

prepare: ;

vmlinux: bzImage

modules:

headers:
	@mkdir -p $(O)/usr/include

kernel/%.o: $(O)/kernel/%.o
	@$(if $(C),echo '  CHECK   ../kernel/$*.c' && cd $(O) && sparse $(options) ../kernel/$*.c,true)

.PRECIOUS: $(O)/kernel/%.o

bzImage: $(real-obj-y) kernel/answer.h
	@mkdir -p $(O)/arch/x86/boot $(O)/include/config
	@gcc -Wl,--build-id $(real-obj-y) -o $(O)/vmlinux
	@nm $(O)/vmlinux > $(O)/System.map
	@cp $(O)/vmlinux $(O)/arch/x86/boot/bzImage
	@echo $(VERSION).$(PATCHLEVEL).0 > $(O)/include/config/kernel.release
