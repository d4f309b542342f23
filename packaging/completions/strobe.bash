# shellcheck shell=bash
# With no word to offer, the shell offers files.
_strobe() {
	mapfile -t COMPREPLY < <("$1" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _strobe strobe
complete -o default -W '--config --check --host --version --help' strobed
