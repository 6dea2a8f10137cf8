# shellcheck shell=bash
# Bash completion for verbstorm and rtrs-blk. It reads the program's own --help, so it cannot fall behind.

_verbstorm_complete() {
  local current=$2 previous=$3 help commands words='' index
  local path=("${1/#\~/$HOME}")
  help=$("${path[@]}" --help 2>/dev/null) || return
  for ((index = 1; ; index++)); do
    commands=$(sed -n '/^Subcommands:/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p' <<<"$help")
    ((index < COMP_CWORD)) || break
    if [[ ${COMP_WORDS[index]} == -- ]]; then
      ((index + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$current")
      return
    elif grep -qxFe "${COMP_WORDS[index]}" <<<"$commands"; then
      path+=("${COMP_WORDS[index]}")
      help=$("${path[@]}" --help 2>/dev/null)
    fi
  done

  if [[ $previous == --defect ]]; then
    [[ ${path[1]:-} != kernel ]] || words=--kernel
    words=$("${path[0]}" defects ${words:+"$words"} 2>/dev/null | cut -d' ' -f1)
  elif [[ $current == -* ]]; then
    words=$(sed -n 's/^  \(-.,\)\?\(--[a-z][a-z-]*\).*/\2/p' <<<"$help")
  elif [[ $previous == --* ]]; then
    words=$(awk -v option="$previous" '$1 == option && $2 ~ /\|/ { gsub(/\|/, " ", $2); print $2 }' <<<"$help")
  else
    words=$commands
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _verbstorm_complete verbstorm rtrs-blk
