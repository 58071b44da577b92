# Laid over fake-linux. Like kbuild, it does as little as it can, and knows no more than kbuild does:
# an object's command and headers, and that the kernel is older than an object.
VERSION = 6
PATCHLEVEL = 12

allnoconfig alldefconfig:
	@awk -f scripts/conf.awk Kconfig $(KCONFIG_ALLCONFIG) > $(KCONFIG_CONFIG)

olddefconfig:
	@awk -f scripts/conf.awk Kconfig $(KCONFIG_CONFIG) > $(O)/new && mv $(O)/new $(KCONFIG_CONFIG)

-include $(O)/.config
include kernel/Makefile scripts/Makefile.link

objects = $(addprefix $(O)/kernel/,$(obj-y)) $(O)/usr/initramfs.cpio
includes = -I../include -I../include/uapi -Ikernel

$(O)/kernel/%.o: kernel/%.c FORCE | $(O)/kernel/table.h
	@cd $(O) && sh ../scripts/if-changed.sh kernel/$*.o $(CC) $(includes) $(ccflags-y) \
		$(filter-out -fdebug-prefix-map=%,$(KCFLAGS)) -MMD -MF kernel/.$*.o.d -c ../$< -o kernel/$*.o

$(O)/usr/initramfs.cpio: FORCE
	@mkdir -p $(@D) && echo 'savedcmd_usr/initramfs.cpio := pack $(CONFIG_INITRAMFS_SOURCE)' > $(@D)/.new
	@cmp -s $(@D)/.new $(@D)/.initramfs.cpio.cmd && test -f $@ || { \
		find /dev/null $(CONFIG_INITRAMFS_SOURCE) -type f 2>/dev/null | sort | xargs -r cat > $@; \
		cp $(@D)/.new $(@D)/.initramfs.cpio.cmd; }

$(O)/vmlinux: $(objects)
	@sh scripts/step.sh $@
	@gcc -Wl,--build-id $(link-flags) $(filter %.o,$^) -o $@
	@sh scripts/btf.sh $(PAHOLE) | cat - $(filter %.cpio,$^) >> $@

bzImage: $(O)/vmlinux
	@mkdir -p $(O)/arch/x86/boot $(O)/include/config
	@nm $< > $(O)/System.map
	@cp $< $(O)/arch/x86/boot/bzImage
	@echo $(VERSION).$(PATCHLEVEL).0 > $(O)/include/config/kernel.release

FORCE:
