# shellcheck shell=bash
# Completion for cudaliv. Commands and options come from its --help, so they cannot drift.

_cudaliv_words() {
	local command=$1 pid=$2 current=$3 previous=$4
	local -a target=(--no-start ${pid:+--pid "$pid"})
	if [[ -z $command || $command == help ]]; then
		cudaliv --help | awk '/^  [a-z]/ { print $1 }'
	elif [[ $previous == -p || $previous == --pid ]]; then
		cudaliv status --quick --no-start | awk '/^[0-9]/ { print $1 }'
	elif [[ $previous == --method ]]; then
		printf '%s\n' auto suspend invalidate straight agent agent-straight
	elif [[ $previous == --route ]]; then
		printf '%s\n' auto agent debugger
	elif [[ $previous == --strategy ]]; then
		printf '%s\n' auto redirect entry-jump
	elif [[ $previous == --source ]]; then
		printf '%s\n' auto cupti events probes
	elif [[ $current == -* ]]; then
		cudaliv "$command" --help | awk '/^  -/ { print $1 ~ /,$/ ? $2 : $1 }'
	elif [[ $pid ]] && ! cudaliv status --quick "${target[@]}" | grep -Eq "^$pid +(idle|held|file) "; then
		# Completion must not attach to a process, as a command with its pid would.
		return
	elif [[ $previous != --file && $previous != --call && $previous != --socket && $previous != -o && $previous != --output ]]; then
		case $command in
		kernels | disasm | edit | read | write | diff | warps | args | probe | time | nan | capture) cudaliv kernels --names --loaded "${target[@]}" ;;
		replace | try) [[ $previous != "$command" ]] || cudaliv kernels --names --loaded "${target[@]}" ;;
		revert | trace | compare) cudaliv patches "${target[@]}" | awk '/^patch / { print $2 }' ;;
		attach | doctor) cudaliv ps | awk '/^[0-9]/ { print $1 }' ;;
		detach) cudaliv status --quick --no-start | awk '/^[0-9]/ { print $1 }' ;;
		esac
	fi
}

_cudaliv() {
	local current=${COMP_WORDS[COMP_CWORD]} command='' pid='' word i
	for ((i = 1; i < COMP_CWORD; i++)); do
		case ${COMP_WORDS[i]} in
		-p | --pid) pid=${COMP_WORDS[++i]} ;;
		--socket) ((++i)) ;;
		-*) ;;
		*) command=${command:-${COMP_WORDS[i]}} ;;
		esac
	done
	# compgen -W is avoided, since it would expand shell syntax in the target's kernel names.
	COMPREPLY=()
	while IFS= read -r word; do
		[[ $word == "$current"* ]] && printf -v word %q "$word" && COMPREPLY+=("$word")
	done < <(_cudaliv_words "$command" "$pid" "$current" "${COMP_WORDS[COMP_CWORD - 1]}" 2>/dev/null)
}

complete -o default -F _cudaliv cudaliv
