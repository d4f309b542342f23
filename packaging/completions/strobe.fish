function __strobe_words
    set -l typed (commandline -opc)
    set -l current (commandline -ct)
    $typed[1] complete -- $typed[2..-1] "$current" 2>/dev/null
end
complete -c strobe -f -n '__strobe_words | string length -q' -a '(__strobe_words)'
