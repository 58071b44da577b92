#!/bin/bash
# Makes workspace.tar.xz: a checkout's .patchbed/, as commit 3beb4d7 left it. See ../common.sh.
. "$(dirname "$0")/../common.sh"

mv linux work && cd work
git init -q -b main && commit . base
patchbed init
cd .patchbed
store_work
