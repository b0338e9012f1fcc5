#!/bin/sh
# usage: rank.sh FOLDER COMMAND...
# Runs one rank, noting its process id and its exit status in FOLDER. The launcher sees a success,
# so it kills nothing: the ranks have to end by themselves.
notes=$1
shift
sh -c 'echo $$ >"$0" && exec "$@"' "$notes/id.$PMI_RANK" "$@"
echo $? >"$notes/status.$PMI_RANK"
