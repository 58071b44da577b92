# Usage: step.sh OUTPUT
#
# If a test has asked for it, kill patchbed halfway through this step, and go on as an orphan would.
if mv ~/victim ~/killed 2>/dev/null; then
	trap '' TERM PIPE
	echo half > "$1"
	kill -9 "$(cat ~/killed)"
	sleep 1
	echo late > "$1"
fi
