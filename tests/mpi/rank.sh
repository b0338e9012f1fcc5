#!/bin/sh
# usage: rank.sh FOLDER COMMAND...
# Runs one rank, noting its process id and its exit status in FOLDER. The launcher sees a success,
# so it kills nothing: the ranks have to end by themselves, or fail at the time limit.
notes=$1
shift
# shellcheck disable=SC2016  # The inner shell expands them.
timeout --foreground --signal=KILL 240 \
  sh -c 'echo $$ >"$0" && exec "$@"' "$notes/id.$PMI_RANK" "$@"
echo $? >"$notes/status.$PMI_RANK"
# The launcher sleeps for seconds if a rank's output closes before the rank has ended.
sleep 0.05 &
