#!/bin/sh
# Stands in for simctl, devicectl and xcodebuild. The app is the program `app`, and its container is `data`.
echo "$*" >>calls
for word; do
    case $previous in --json-output) json=$word ;; --source) from=$word ;; --destination) to=$word ;; esac
    previous=$word
done
launch() {
    eval "$(export -p | sed -n "s/^export $1/export /p")"
    HOME=$PWD/data exec app
}
case "$*" in
"simctl list"*) echo "a warning" >&2; cat simulators.json ;;
"simctl create"*) cp created.json simulators.json; echo NEW ;;
"simctl get_app_container"*app) echo "$PWD/Tests.app" ;;
"simctl get_app_container"*data) echo "$PWD/data" ;;
"simctl launch"*) launch SIMCTL_CHILD_ ;;
"simctl spawn"*) exec sleep 600 ;;
"simctl install"* | "devicectl device install"*) if [ -e refusal ]; then cat refusal; exit 1; fi ;;
"devicectl list"*) cp devices.json "$json" ;;
"devicectl device process launch"*) launch DEVICECTL_CHILD_ ;;
"devicectl device info files"*)
    echo "{\"result\":{\"files\":[$(ls reports 2>/dev/null | sed 's/.*/{"name":"&"}/' | paste -sd, -)]}}" >"$json" ;;
"devicectl device copy from"*systemCrashLogs*) cp "reports/$from" "$to" ;;
"devicectl device copy from"*) cp "data/$from" "$to" ;;
"devicectl device copy to"*) cp "$from" "data/$to" ;;
"xcodebuild -version") echo "Xcode 16.2" ;;
esac
