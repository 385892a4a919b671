#!/bin/sh
# train.sh SERVICE SCENARIO [OPTION...]: start a run, or resume it if it exists.
set -eu

service=$1 scenario=$2
shift 2
name=${scenario##*/}
run=${RUN:-runs/$service-${name%.*}}

if [ -f "$run/settings.yaml" ]; then
    # Remove --from, which applies only to a new run.
    previous=
    for option; do
        shift
        case "$previous $option" in
            "--from "* | *" --from" | *" --from="*) ;;
            *) set -- "$@" "$option" ;;
        esac
        previous=$option
    done
    set -- "$@" --resume
fi
exec pursuit train "$scenario" "$@" --out "$run"
