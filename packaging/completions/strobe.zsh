#compdef strobe strobed
local -a found
if [[ $service == strobed ]]; then
	found=(--config --check --host --version --help)
else
	found=(${(f)"$($words[1] complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
fi
compadd -a found || _files
