# shellcheck shell=bash
# Shows that a long step is alive.

# usage: with_progress ACTIVITY COMMAND...
# Runs the command with its output on stderr, and every 5 seconds says how long it has taken and, if
# it is Ninja, how far it is. A Ninja that has nothing to do prints nothing.
with_progress() {
  NINJA_STATUS='[%f/%t] ' "${@:2}" 2>&1 | report_progress "$1" >&2
}

report_progress() {
  local began=$SECONDS due=$((SECONDS + 5)) line='' piece status steps=''
  while true; do
    status=0
    IFS= read -r -t 1 piece || status=$?
    # A read that times out, with a status over 128, may hold the start of a line.
    line+=$piece
    if ((status == 1)); then break; fi
    if ((status == 0)); then
      if [[ $line =~ ^\ *\[([0-9]+)/([0-9]+)\]\  ]]; then
        if ((BASH_REMATCH[1] > 0)); then
          if [[ -z $steps ]]; then due=0; fi
          steps="${BASH_REMATCH[1]} of ${BASH_REMATCH[2]} steps, "
        fi
      elif [[ $line != "ninja: Entering directory "* && $line != "ninja: no work to do." ]]; then
        printf '%s\n' "$line"
      fi
      line=
    fi
    if ((SECONDS >= due)); then
      echo "tilemeans: $1: $steps$((SECONDS - began)) s"
      due=$((SECONDS + 5))
    fi
  done
  if [[ -n $line ]]; then printf '%s\n' "$line"; fi
}
