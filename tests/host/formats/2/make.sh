#!/bin/bash
# Makes workspace.tar.xz: work on the shipped series, as commit f1f090f left it. See ../common.sh.
. "$(dirname "$0")/../common.sh"

tar --owner=0 --group=0 --numeric-owner -cJf linux-source-6.12.tar.xz linux
rm -r linux
mkdir work && cd work
patchbed init
store_work
