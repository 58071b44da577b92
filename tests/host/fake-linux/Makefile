# A stand-in for kbuild, with just the targets and habits that patchbed relies on.
VERSION = 6
PATCHLEVEL = 12

ifneq ($(wildcard .config include/config),)
$(error The source tree is not clean)
endif

allnoconfig alldefconfig:
	@awk -f scripts/conf.awk Kconfig $(KCONFIG_ALLCONFIG) > $(KCONFIG_CONFIG)

olddefconfig:
	@awk -f scripts/conf.awk Kconfig $(KCONFIG_CONFIG) > $(O)/new && mv $(O)/new $(KCONFIG_CONFIG)

$(O)/kernel/%.o: kernel/%.c kernel/answer.h $(O)/.config
	@echo '  CC      kernel/$*.o'
	@mkdir -p $(@D)
	@cd $(O) && $(CC) $(if $(W),-Wall) -MMD -MF kernel/.$*.o.cmd -c ../$< -o $@
	@touch $(@D)/.$*.o.cmd

kernel/%.o: $(O)/kernel/%.o
	@$(if $(C),echo '  CHECK   ../kernel/$*.c' && cd $(O) && sparse ../kernel/$*.c,true)

.PRECIOUS: $(O)/kernel/%.o

bzImage: $(O)/kernel/main.o kernel/answer.h
	@mkdir -p $(O)/arch/x86/boot $(O)/include/config
	@gcc -Wl,--build-id $< -o $(O)/vmlinux
	@nm $(O)/vmlinux > $(O)/System.map
	@cp $(O)/vmlinux $(O)/arch/x86/boot/bzImage
	@echo $(VERSION).$(PATCHLEVEL).0 > $(O)/include/config/kernel.release
